"""What `check` says of any kind of source."""


def no_index(place: str, column: str) -> str:
    return f"{place} has no index on {column!r}, so each day's read scans all of it; create one."


def timeless_rows(place: str, rows: int) -> str:
    return f"{place} has {rows:,} rows without a timestamp, which no day counts; fill it in."


def repeated_ids(place: str, rows: int) -> str:
    return (
        f"{place} has {rows:,} recent rows whose id is repeated or null, and each of them counts; "
        "if they are copies, name a source without them."
    )


def disputed_labels(place: str, ids: int) -> str:
    return (
        f"{place} has differing labels for {ids:,} recent ids, which count as unlabelled; "
        "name a source that keeps the newest label of each id."
    )

"""Turns all detector states into format 3, gives one to each incident of release 0.1.0, and flags withdrawn ones."""

import math
from collections.abc import Iterator
from datetime import date
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"

Stored = dict[str, Any]

WHEN = "\ufff9"  # where a clause names its days
MISSING, FAR, OUTSIDE, UNSEEN, SPIKE, RELATION, RESIDUAL = 0, 1, 2, 3, 5, 6, 10  # the signals that a refit goes by
UNCALIBRATED = {"usual": None, "peak": 0.0}  # for a part that is now followed by another signal
DETAILS = ("segment", "withdrawn", "confirmed", "open_through", "recovered_on", "repair", "example_ids", "state")
BREAKS = ("missing", "stuck", "new_category", "units", "swap", "scrambled")

days = sa.table("days", sa.column("baseline_id"), sa.column("day", sa.Date), sa.column("watch", sa.JSON))
baselines = sa.table("baselines", *map(sa.column, ("id", "parent_id", "version")), sa.column("frozen", sa.JSON))
incidents = sa.table(
    "incidents",
    *map(sa.column, ("id", "baseline_id", "severity", "origin", "kind", "feature", "added_loss", "summary")),
    *(sa.column(name, sa.Date) for name in ("started_on", "noticed_on", "opened_on", "resolved_on")),
    *(sa.column(name, sa.JSON) for name in ("category_values", "details")),
)


def upgrade() -> None:
    connection = op.get_bind()
    for baseline in connection.execute(sa.select(baselines.c.id, baselines.c.parent_id, baselines.c.version)).all():
        _upgrade_days(connection, baseline.id)
        frozen = connection.scalar(sa.select(baselines.c.frozen).filter_by(id=baseline.parent_id or baseline.id))
        for row in connection.execute(sa.select(incidents).filter_by(baseline_id=baseline.id)).all():
            columns = _columns(row._asdict(), baseline.version, frozen["slices"] if frozen else [])
            connection.execute(sa.update(incidents).filter_by(id=row.id).values(columns))


def _upgrade_days(connection: sa.Connection, baseline_id: int) -> None:
    """Release 0.1.0 kept no hypotheses with its days; its open pages are taken up from their rows."""
    changed = []
    for day, watch in connection.execute(sa.select(days.c.day, days.c.watch).filter_by(baseline_id=baseline_id)).all():
        if watch and watch.get("format") != 3:
            state = _state(watch["incidents"] if watch.get("format") == 2 else [])
            changed.append({"its_day": day, "watch": state | {"judged": watch.get("judged", False)}})
    if changed:
        connection.execute(sa.update(days).filter_by(baseline_id=baseline_id, day=sa.bindparam("its_day")), changed)


def _columns(row: Stored, version: str, features: list[Stored]) -> Stored:
    absent: Stored = {"example_ids": [], "segment": None, "confirmed": row["added_loss"] is not None}
    details = absent | row["details"] | {"withdrawn": row["summary"].startswith("Withdrawn")}
    if "state" not in details:
        details["state"] = {"format": 2, "incidents": [_first_incident(row, version, features, _slices(features, row))]}
    details = {key: details[key] for key in DETAILS}
    if details["state"]["format"] != 2:
        return {"details": details}
    state = _state(details["state"]["incidents"])
    lead = state["incidents"][0]["parts"][0]
    renamed = {"origin": "label", "kind": lead["kind"]} if lead["origin"] == "label" else {}
    return {"details": details | {"state": state}, **renamed}


# From format 2 to 3. A field that has its default is absent.


def _state(old: list[Stored]) -> Stored:
    return {"format": 3, "incidents": [_incident(each) for each in old]}


def _incident(old: Stored) -> Stored:
    new = {key: value for key, value in old.items() if key != "withdrawn"}
    new["parts"] = [{key: value for key, value in (own | _part(own)).items() if key != "role"} for own in old["parts"]]
    new["state"] = "open" if old.get("resolved") is None else "withdrawn" if old.get("withdrawn") else "resolved"
    if old.get("harm"):
        new["harm"] = old["harm"] | {"earned": old.get("paged") is not None}
    return new


def _part(old: Stored) -> Stored:
    """The fields that change."""
    if old["kind"] in BREAKS:
        return {"diagnosis": "input", "origin": "input", "vague": False} | _break(old)
    match old["diagnosis"]:
        case "detached":
            named: Stored = {"diagnosis": "label", "origin": "label", "kind": "scrambled", "witness": "scrambled"}
            return named | {"vague": False, "sure": True, "share": 0.999} | UNCALIBRATED
        case "prediction_mismatch":
            named = {"diagnosis": "serving", "origin": "serving", "witness": "differs", "sure": True}
            return named | {"usual": None, "peak": old.get("level", 0.0)}
        case "worse_version":
            return {"origin": "model"} | UNCALIBRATED
        case "input_shift":
            return {"origin": "input"}
        case "unnamed":  # its rows are not known, so it is followed on all
            return {"diagnosis": "shift", "origin": "world"} | UNCALIBRATED
    return {"origin": "world"}


def _break(old: Stored) -> Stored:
    kind, values, repair = old["kind"], old.get("values", []), old.get("repair")
    lost = {"action": "impute", "columns": old["columns"][:1]}

    def followed(witness: str, signal: int, repair: Stored, **fields: Any) -> Stored:
        return {"witness": witness, "repair": repair, "figures": {"alarm_signal": signal}, **fields}

    if kind == "units" and repair:
        return followed("converted", FAR, repair)
    if kind == "new_category" and repair:
        return followed("value", UNSEEN, repair, marks=repair["values"][::2], share=old.get("level", 1.0))
    if kind == "missing" or (kind in ("stuck", "new_category") and old["diagnosis"] != "unnamed"):
        share = round(min(max(old.get("share", 1.0), 0.001), 1.0), 4)
        lost |= {"share": share, "partial": share < 0.995}
        if kind == "missing":
            return followed("missing", MISSING, lost | {"missing": True}, share=old.get("level", 1.0))
        signal = SPIKE if kind == "stuck" else UNSEEN
        return followed("value", signal, lost | {"values": values}, marks=values, share=old.get("level", 1.0))
    if old["diagnosis"] == "exchanged":
        return followed("labels", OUTSIDE, repair or lost, **UNCALIBRATED)
    if old.get("figures", {}).get("seen_in_inputs"):
        return followed("likeness" if kind == "swap" else "relation", RELATION, repair or lost, **UNCALIBRATED)
    return followed("labels", RESIDUAL, repair or lost, **UNCALIBRATED)


# From a row of release 0.1.0 to format 2. What it lacks, the diagnosis fits on the rows at its first review.


def _first_incident(row: Stored, version: str, features: list[Stored], slices: dict[str, list[Stored]]) -> Stored:
    details, started = row["details"], row["started_on"].toordinal()
    blamed, columns = details["at_fault"], {each["name"]: each["columns"] for each in features}
    if row["kind"] in ("swap", "input_shift") or not blamed:
        whole = details["repair"]["columns"] if details["repair"] else blamed
        parts = [_first_part(row, blamed, whole, [each for own in slices.values() for each in own])]
    else:
        parts = [_first_part(row, [name], columns.get(name, [name]), slices.get(name, [])) for name in blamed]
    recovered, through = details["recovered_on"], date.fromisoformat(details["open_through"])
    harm = {"added_loss": row["added_loss"], "first": started, "last": started, "confirmed": True}
    return {
        "parts": [part | {"version": version} for part in parts],
        "started": started,
        "noticed": row["noticed_on"].toordinal(),
        "version": version,
        "harm": None if row["added_loss"] is None else harm,
        "paged": row["opened_on"].toordinal() if row["severity"] == "page" else None,
        "recovered": recovered and date.fromisoformat(recovered).toordinal(),
        "resolved": None if through == date.max else through.toordinal(),
    }


def _first_part(row: Stored, features: list[str], columns: list[str], any_of: list[Stored]) -> Stored:
    kind, started, repair = row["kind"], row["started_on"].toordinal(), row["details"]["repair"]
    # Of the inputs that broke on one day, only the first one's values were stored.
    is_first = not features or row["feature"] in features
    diagnosis, values = "shift" if kind == "drift" else kind, row["category_values"] if is_first else []
    repair = repair and {key: value for key, value in repair.items() if key != "loss_removed"}
    if repair and repair["action"] == "swap_columns":
        diagnosis, values = "swap" if row["details"]["slices"] else "exchanged", []
        any_of = [_condition(column, values=["1"]) for column in repair["columns"] if diagnosis == "swap"]
    elif kind == "swap":
        any_of = [_condition(columns[0], values=[value]) for value in values]
    elif kind == "missing":
        any_of = [_condition(columns[0], missing=True)]
    elif kind == "units":
        any_of, repair = [], repair and repair | {"columns": columns[:1]}
    elif kind in ("stuck", "new_category"):
        is_flag = len(columns) > 1 and bool(values) and values[0] in columns
        columns, values = ([values[0]], ["1"]) if is_flag else (columns, values)
        if values and not {"(other)", "(unseen)", "(none)", "(missing)"} & set(values):
            any_of = [_condition(columns[0], values=values)]
        else:
            diagnosis, any_of, repair = "unnamed", [], None
    elif kind in ("shift", "drift"):
        any_of = _joined(any_of)
    else:
        any_of = []
    text = row["summary"].rpartition(" since ")[0] + f" {WHEN}"
    return {
        "diagnosis": diagnosis,
        "kind": kind,
        "columns": list(dict.fromkeys(each["column"] for each in any_of)) or columns,
        "onset": started,
        "since": started,
        "features": features,
        "values": values,
        "rows": {"any_of": any_of},
        "repair": repair,
        "vague": kind in ("shift", "drift", "model_wide"),
        "present_tense": text,
        "past_tense": text,
    }


def _slices(features: list[Stored], row: Stored) -> dict[str, list[Stored]]:
    """By feature, the conditions of a row's slices, which it knows by position. None if any has no condition."""
    every = [(feature["name"], own) for feature in features for own in _conditions(feature, row["category_values"])]
    found: dict[str, list[Stored]] = {}
    for index in sorted(row["details"].get("slices", ())):
        if index >= len(every) or not every[index][1]:
            return {}
        found.setdefault(every[index][0], []).extend(every[index][1])
    return found


def _conditions(feature: Stored, new_values: list[str]) -> Iterator[list[Stored]]:
    """For each of a feature's slices: the ordinary ones, that of unseen values, and that of missing ones."""
    column, points = feature["columns"][0], feature["points"]

    def among(values: list[str]) -> list[Stored]:
        return [_condition(column, values=values)] if values else []

    unseen = among([value for value in new_values if value != "(unseen)"])
    match feature["kind"]:
        case "categories":
            yield from (*(among([value]) for value in feature["values"]), among(feature["rare"]), unseen)
        case "levels":
            yield from (*(among([f"{point:.12g}"]) for point in points), unseen)
        case "one_hot":
            yield from (*([_condition(flag, values=["1"])] for flag in feature["columns"]), [], [])
        case "bins":
            edges = [*points[:-1], math.nextafter(points[-1], math.inf)]
            yield from ([_condition(column, low=edges[k], high=edges[k + 1])] for k in range(len(points) - 1))
            yield [_condition(column, high=edges[0]), _condition(column, low=edges[-1])]
    yield [_condition(column, missing=True)]


def _condition(column: str, **fields: Any) -> Stored:
    return {"column": column, "values": [], "low": None, "high": None, "missing": False} | fields


def _joined(conditions: list[Stored]) -> list[Stored]:
    """Values of one column, or ranges that touch, as one condition."""
    found = conditions[:1]
    for each in conditions[1:]:
        last = found[-1]
        if last["column"] == each["column"] and last["values"] and each["values"]:
            found[-1] = last | {"values": last["values"] + each["values"]}
        elif last["column"] == each["column"] and last["high"] is not None and last["high"] == each["low"]:
            found[-1] = last | {"high": each["high"]}
        else:
            found.append(each)
    return found

"""The stored parts of a model's surrogates."""

from collections.abc import Mapping

from sqlalchemy import Connection, delete, select

from monitor.store.bulk import upsert
from monitor.store.results.schema import surrogate_parts


def load(connection: Connection, model: str, part: str) -> bytes | None:
    content = connection.scalar(select(surrogate_parts.c.content).filter_by(model=model, part=part))
    return None if content is None else bytes(content)


def save(connection: Connection, model: str, parts: Mapping[str, bytes | None], anew: bool) -> None:
    """A part without content is removed, and with `anew` so is every part that is not given."""
    own, gone = delete(surrogate_parts).filter_by(model=model), [name for name, each in parts.items() if each is None]
    connection.execute(own if anew else own.where(surrogate_parts.c.part.in_(gone)))
    for name, content in parts.items():
        if content is not None:
            upsert(connection, surrogate_parts, [{"model": model, "part": name, "content": content}])

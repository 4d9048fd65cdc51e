"""Stored incidents, their change points, and what people did about them."""

from collections.abc import Collection, Mapping
from datetime import date
from typing import Any

from sqlalchemy import Connection, delete, insert, select, update

from monitor.incidents.public import Record
from monitor.store.results.schema import actions, baselines, change_points, incidents


def find(
    connection: Connection,
    model: str | None = None,
    incident_id: int | None = None,
    only_open: bool = False,
    cause: int | None = None,
) -> list[Record]:
    """The records of incidents, in the order of their ids."""
    query = select(incidents, baselines.c.version).join(baselines).order_by(incidents.c.id)
    if model is not None:
        query = query.where(incidents.c.model == model)
    if incident_id is not None:
        query = query.where(incidents.c.id == incident_id)
    if cause is not None:
        query = query.where(incidents.c.cause == cause)
    if only_open:
        query = query.where(incidents.c.resolved_on.is_(None))
    return [record(row) for row in connection.execute(query).mappings()]


def record(row: Mapping[Any, Any]) -> Record:
    """From a row of `incidents`, whose `details` hold the fields that have no column."""
    columns = dict(row)
    details, values = columns.pop("details"), columns.pop("category_values")
    return {**details, **columns, "values": values}


def _columns(fields: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The fields of a record that have a column, and those that go into `details`."""
    named = {"category_values" if key == "values" else key: value for key, value in fields.items()}
    columns = {key: value for key, value in named.items() if key in incidents.c}
    return columns, {key: value for key, value in named.items() if key not in columns}


def add(connection: Connection, fields: Mapping[str, Any]) -> int:
    columns, details = _columns(fields)
    added = insert(incidents).values(**columns, details=details).returning(incidents.c.id)
    return int(connection.execute(added).scalar_one())


def change(connection: Connection, incident_id: int, fields: Mapping[str, Any]) -> None:
    """A notice that becomes a page loses its ack and its mute, which were given when no harm was known."""
    (columns, details), changing = _columns(fields), update(incidents).where(incidents.c.id == incident_id)
    if details:
        stored = connection.execute(select(incidents.c.details).filter_by(id=incident_id)).scalar_one()
        columns["details"] = stored | details
    if columns.get("severity") == "page":
        connection.execute(changing.filter_by(severity="notice").values(acknowledged_by=None, muted_until=None))
    connection.execute(changing.values(**columns))


def remove(connection: Connection, incident_id: int) -> None:
    connection.execute(delete(incidents).where(incidents.c.id == incident_id))


def set_change_points(connection: Connection, incident_id: int, points: Mapping[str, date | None]) -> None:
    connection.execute(delete(change_points).filter_by(incident_id=incident_id))
    rows = [{"incident_id": incident_id, "kind": kind, "day": day} for kind, day in points.items() if day]
    if rows:
        connection.execute(insert(change_points), rows)


def record_action(connection: Connection, **columns: Any) -> None:
    connection.execute(insert(actions).values(**columns))


def actions_on(connection: Connection, incident_ids: Collection[int]) -> dict[int, list[dict[str, Any]]]:
    """Each incident's actions, oldest first."""
    found: dict[int, list[dict[str, Any]]] = {incident_id: [] for incident_id in incident_ids}
    for row in connection.execute(select(actions).order_by(actions.c.id)).mappings():
        if row["incident_id"] in found:
            found[row["incident_id"]].append(dict(row))
    return found

"""Stored baselines."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields
from datetime import date, datetime
from typing import TYPE_CHECKING, Any

from sqlalchemy import ColumnElement, Connection, bindparam, delete, insert, literal, select, update

from monitor.store.bulk import insert_many
from monitor.store.results import schema
from monitor.store.results.drift_schema import drift_days

if TYPE_CHECKING:
    from monitor.stats.slice_index import Slicing

_table = schema.baselines


@dataclass(frozen=True)
class BaselineRecord:
    """A row of `baselines`, without its bulky parts."""

    id: int
    model: str
    version: str
    model_hash: str
    settings_hash: str
    reference_start: date
    reference_end: date
    first_day: date | None
    superseded: bool
    reference_loss: float | None
    warnings: list[str]
    frozen_at: datetime | None
    policy_hash: str | None
    checked_through: date | None
    parent_id: int | None

    @property
    def root_id(self) -> int:
        """The baseline that holds the sample, slices and calibration."""
        return self.parent_id or self.id


_records = select(*(_table.c[field.name] for field in fields(BaselineRecord))).order_by(_table.c.id)


def of_model(connection: Connection, model: str) -> list[BaselineRecord]:
    """All the model's baselines, oldest first."""
    return [BaselineRecord(*row) for row in connection.execute(_records.where(_table.c.model == model))]


def family(connection: Connection, root_id: int) -> list[BaselineRecord]:
    """A baseline and those that inherit from it."""
    return [BaselineRecord(*row) for row in connection.execute(_records.where(in_family(root_id)))]


def in_family(root_id: int) -> ColumnElement[bool]:
    return (_table.c.id == root_id) | (_table.c.parent_id == root_id)


def by_id(connection: Connection, baseline_id: int) -> BaselineRecord:
    return BaselineRecord(*connection.execute(_records.where(_table.c.id == baseline_id)).one())


def add(connection: Connection, **columns: Any) -> None:
    """Add a baseline that waits to be frozen."""
    connection.execute(insert(_table).values(superseded=False, warnings=[], **columns))


def inherit(connection: Connection, root_id: int, version: str, model_hash: str) -> BaselineRecord:
    """Add the baseline of a version that has no reference of its own."""
    own = {"version": version, "model_hash": model_hash, "parent_id": root_id, "warnings": []}
    columns = asdict(by_id(connection, root_id)) | own
    del columns["id"]
    baseline_id = connection.execute(insert(_table).values(columns).returning(_table.c.id)).scalar_one()
    _copy_names(connection, root_id, baseline_id)
    return by_id(connection, baseline_id)


def _copy_names(connection: Connection, root_id: int, baseline_id: int) -> None:
    for table in (schema.features, schema.slices):
        copied = [literal(baseline_id) if column.name == "baseline_id" else column for column in table.columns]
        rows = select(*copied).where(table.c.baseline_id == root_id)
        connection.execute(insert(table).from_select(table.columns.keys(), rows))


def change_family(connection: Connection, root_id: int, **columns: Any) -> None:
    connection.execute(update(_table).where(in_family(root_id)).values(**columns))


def change(connection: Connection, baseline_id: int, **columns: Any) -> None:
    connection.execute(update(_table).where(_table.c.id == baseline_id).values(**columns))


def forget_results(connection: Connection, root_id: int) -> None:
    """Remove all that was measured with a baseline, by any version. Incidents stay, so that they keep their ids."""
    members = select(_table.c.id).where(in_family(root_id))
    for table in (schema.days, schema.shard_sums, schema.slices, schema.features, drift_days):
        connection.execute(delete(table).where(table.c.baseline_id.in_(members)))
    change_family(connection, root_id, checked_through=None, policy_hash=None)


def frozen_entries(connection: Connection, model: str, key: str) -> dict[int, Any]:
    """One entry of `frozen`, or None, for each of the model's current baselines that has a sample."""
    c = _table.c
    query = select(c.id, c.frozen[key].as_string()).where(c.model == model, ~c.superseded, c.frozen.is_not(None))
    return {row[0]: row[1] for row in connection.execute(query.order_by(c.id))}


def frozen_settings(connection: Connection, root_id: int) -> dict[str, Any]:
    return dict(connection.execute(select(_table.c.frozen).where(_table.c.id == root_id)).scalar_one())


def frozen_parts(connection: Connection, baseline_id: int) -> tuple[dict[str, Any], bytes]:
    """What `Baseline.from_stored` takes. An inherited baseline gives its parent's."""
    root_id = by_id(connection, baseline_id).root_id
    frozen, sample = connection.execute(select(_table.c.frozen, _table.c.sample).where(_table.c.id == root_id)).one()
    return frozen, bytes(sample)


def name_slices(connection: Connection, baseline_id: int, slicing: "Slicing") -> None:
    """Record the names behind the numbers in `feature_days` and `slice_days`, which hold no segments."""
    count, slices = slicing.explained, int(slicing.missing[slicing.explained - 1]) + 1
    features = {"baseline_id": [baseline_id] * count, "feature": list(range(count)), "name": slicing.names[:count]}
    insert_many(connection, schema.features, features)
    numbered = {"baseline_id": [baseline_id] * slices, "slice": list(range(slices)), "label": slicing.labels[:slices]}
    insert_many(connection, schema.slices, numbered | {"feature": slicing.feature_of[:slices]})
    for child in family(connection, baseline_id)[1:]:
        _copy_names(connection, baseline_id, child.id)


def set_reference_shap_loss(connection: Connection, baseline_id: int, means: Sequence[float]) -> None:
    table = schema.features
    members = select(_table.c.id).where(in_family(baseline_id))
    statement = update(table).where(table.c.baseline_id.in_(members), table.c.feature == bindparam("number"))
    connection.execute(statement, [{"number": k, "reference_shap_loss": mean} for k, mean in enumerate(means)])

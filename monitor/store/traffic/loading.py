"""Stores a staged load, unless it would erase earlier rows by accident."""

import logging
from collections.abc import Callable, Iterable
from datetime import date

import pyarrow as pa
import pyarrow.compute as pc

from monitor.config.settings import ModelSettings
from monitor.store.traffic.blocks import Blocks
from monitor.store.traffic.writer import Outcome, Upserter
from monitor.traffic.files.staging import StagedLoad
from monitor.traffic.files.validation import Checked

logger = logging.getLogger(__name__)


def store_load(
    blocks: Blocks,
    settings: ModelSettings,
    rows: StagedLoad,
    labels: StagedLoad,
    today: date,
    replace: bool,
    reported: Callable[[Iterable[Checked]], Iterable[Checked]],
) -> Outcome:
    """Upsert the rows, then the labels. A refusal is raised inside the caller's transaction, which undoes all."""
    refill, id_column, before = settings.keep_rows_days is None, settings.columns.id, blocks.rows_by_day()
    upserter, lots = Upserter(blocks, today, refill), reported(rows.lots())
    if id_column is None:
        lots = _replacing_days(blocks, set(before), lots) if replace else _warning_of_doubles(blocks, set(before), lots)
    for lot in lots:
        upserter.store(lot)
    if id_column and not replace:
        reused = sum(upserter.reused.values(), rows.reused)
        if reused.are_many_of(rows.rows) or any(each.are_many_of(before[d]) for d, each in upserter.reused.items()):
            raise reused.refusal(id_column)
        reused.warn()
    labeller = Upserter(blocks, today, refill, upserter.outcome)
    for lot in reported(labels.lots()):
        labeller.store(lot)
    labeller.outcome.repeated = rows.rows + labels.rows - labeller.outcome.rows
    return labeller.outcome


def _replacing_days(blocks: Blocks, stored_days: set[date], lots: Iterable[Checked]) -> Iterable[Checked]:
    removed = 0
    for lot in lots:
        days = stored_days.intersection(lot.log["day"].unique().to_pylist())
        removed += sum(map(blocks.clear, days))
        stored_days -= days
        yield lot
    if removed:
        logger.info("Removed the %s rows that these days had.", f"{removed:,}")


def _warning_of_doubles(blocks: Blocks, stored_days: set[date], lots: Iterable[Checked]) -> Iterable[Checked]:
    """Without ids a corrected row is a new row. Many new rows at the very times of stored ones look like that."""
    stored: dict[date, pa.Table] = {}
    new = doubles = 0
    for lot in lots:
        days = stored_days.intersection(lot.log["day"].unique().to_pylist())
        stored = {day: stored[day] if day in stored else blocks.logs_of(day) for day in days}
        if stored:
            old = pa.concat_tables(stored.values())
            added = lot.log.filter(pc.is_in(lot.log["day"], pa.array(days)))
            added = added.filter(pc.invert(pc.is_in(added["id"], old["id"].combine_chunks())))
            new += len(added)
            doubles += len(added.filter(pc.is_in(added["at"], old["at"].combine_chunks())))
        yield lot
    if doubles > new / 2:
        logger.warning(
            "%s rows were added beside stored rows of the same times. Rows have no ids, so if these correct those, "
            "both now count; load the whole days again with --replace.",
            f"{doubles:,}",
        )

"""Stores a staged load, unless it would erase earlier rows by accident."""

import logging
from collections.abc import Callable, Iterable
from datetime import date
from typing import Literal

import pyarrow as pa
import pyarrow.compute as pc

from monitor.config.settings import ModelSettings
from monitor.errors import InputError
from monitor.store.traffic.blocks import Blocks
from monitor.store.traffic.replacing import clear_covered
from monitor.store.traffic.writer import Outcome, Upserter
from monitor.traffic.files.staging import StagedLoad
from monitor.traffic.files.validation import Checked
from monitor.traffic.reused_ids import MAX_SHARE, MIN_REFUSED_ROWS

Replace = (
    bool | Literal["days"]
)  # whether the rows are corrections; without ids, "days" says that they are of whole days

logger = logging.getLogger(__name__)


def store_load(
    blocks: Blocks,
    settings: ModelSettings,
    rows: StagedLoad,
    labels: StagedLoad,
    today: date,
    replace: Replace,
    reported: Callable[[Iterable[Checked]], Iterable[Checked]],
) -> Outcome:
    """Upsert the rows, then the labels. A refusal is raised inside the caller's transaction, which undoes all."""
    refill, id_column, before = settings.keep_rows_days is None, settings.columns.id, blocks.rows_by_day()
    lots = reported(rows.lots())
    if id_column is None and replace:
        clear_covered(blocks, rows.times(), rows.rows, whole_days=replace == "days")
    elif id_column is None:
        lots = _minding_doubles(blocks, set(before), lots)
    upserter = Upserter(blocks, today, refill, settings=None if replace else settings)
    for lot in lots:
        upserter.store(lot)
    labeller = Upserter(blocks, today, refill, upserter.outcome)
    for lot in reported(labels.lots()):
        labeller.store(lot)
    reused = sum(upserter.reused.values(), rows.reused)
    if id_column and not replace:
        if reused.are_many_of(rows.rows) or any(each.are_many_of(before[d]) for d, each in upserter.reused.items()):
            raise reused.refusal(id_column)
        if labels.reused.are_many_of(labels.rows):
            raise labels.reused.refusal(id_column)
        if corrected := rows.changed + upserter.outcome.replaced - reused.count:
            logger.warning("%s of the rows corrected an earlier row with the same id.", f"{corrected:,}")
    reused.warn()
    labels.reused.warn()
    overwritten = upserter.overwritten_labels + labeller.overwritten_labels
    if overwritten and not (replace or settings.labels_final_after_days):  # these two expect changed labels
        logger.warning("%s of the labels took the place of another.", f"{overwritten:,}")
    labeller.outcome.shadows += rows.shadows
    if labeller.outcome.shadows:
        logger.warning(
            "%s rows answer a request that another version has answered, as a shadow's do, and were left out. "
            "`monitor compare` judges a shadow; if these are the rows that served, load them alone with --replace.",
            f"{labeller.outcome.shadows:,}",
        )
    labeller.outcome.repeated = rows.rows + labels.rows - labeller.outcome.rows
    return labeller.outcome


def _minding_doubles(blocks: Blocks, stored_days: set[date], lots: Iterable[Checked]) -> Iterable[Checked]:
    """Without ids a corrected row is a new row. Many new rows at the very times of stored ones look like that.

    They are refused where they match stored rows one for one, to the second, and those are not in the load.
    """
    stored: dict[date, pa.Table] = {}
    new = doubles = twins = twin_times = 0
    for lot in lots:
        days = stored_days.intersection(lot.log["day"].unique().to_pylist())
        stored = {day: stored[day] if day in stored else blocks.logs_of(day) for day in days}
        if stored:
            old = pa.concat_tables(stored.values())
            added = lot.log.filter(pc.is_in(lot.log["day"], pa.array(days)))
            added = added.filter(pc.invert(pc.is_in(added["id"], old["id"].combine_chunks())))
            new += len(added)
            doubles += len(added.filter(pc.is_in(added["at"], old["at"].combine_chunks())))
            absent = old.filter(pc.invert(pc.is_in(old["id"], lot.log["id"].combine_chunks())))
            ours, theirs = (each["at"].to_pandas().value_counts() for each in (added, absent))
            alike = ours[(ours == theirs.reindex(ours.index)) & (ours.index != ours.index.floor("min"))]
            twins, twin_times = twins + int(alike.sum()), twin_times + len(alike)
        yield lot
    if twin_times >= MIN_REFUSED_ROWS and twins > (1 - MAX_SHARE) * new:
        raise InputError(
            f"{twins:,} of the rows have the very times of stored rows but other values, and both would count, so "
            "nothing was loaded. If they correct those, pass --replace; if not, load both files in one command."
        )
    if doubles > new / 2:
        logger.warning(
            "%s rows were added beside stored rows of the same times. Rows have no ids, so if these correct those, "
            "both now count; load the whole days again with --replace.",
            f"{doubles:,}",
        )

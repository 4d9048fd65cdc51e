"""Changes ingested traffic: upserts rows and labels, moves rows to a new calendar's days, and removes old days."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from datetime import date
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from sqlalchemy import delete, exists, insert, select, update

from monitor.arrays import Flags, Ints
from monitor.config.settings import ModelSettings
from monitor.store.bulk import insert_many
from monitor.store.database import Database
from monitor.store.traffic.blocks import Blocks, grouped
from monitor.store.traffic.schema import (
    traffic_blocks,
    traffic_cells,
    traffic_early_labels,
    traffic_ids,
    traffic_logs,
    traffic_models,
)
from monitor.traffic.cells import PackedCells
from monitor.traffic.files.validation import Checked
from monitor.traffic.reused_ids import COMPARED_ROWS, ReusedIds, are_other_rows, comparable
from monitor.traffic.shadows import are_shadows
from monitor.traffic.times import Calendar, time_digests


@dataclass
class Outcome:
    """What became of a load's rows. Each is counted once."""

    added: int = 0
    replaced: int = 0
    relabelled: int = 0  # only the label is new
    unchanged: int = 0
    early: int = 0  # labels whose rows have not come yet
    repeated: int = 0  # a later row of the file has the same id
    expired: int = 0  # on days that retention has removed
    shadows: int = 0  # left out, as another version answered their request

    @property
    def rows(self) -> int:
        return sum(asdict(self).values())


@contextmanager
def changing(database: Database, model: str, calendar: Calendar) -> Iterator[Blocks]:
    """The model's blocks, on the days of `calendar`, for one transaction that no other change overlaps."""
    with database.lock(f"traffic {model}"), database.write() as connection:
        blocks = Blocks.find(connection, model)
        if blocks is None:
            created = insert(traffic_models).values(name=model, **asdict(calendar)).returning(traffic_models.c.id)
            yield Blocks(connection, connection.execute(created).scalar_one(), calendar)
        elif blocks.calendar == calendar:
            yield blocks
        else:
            yield _on_calendar(Blocks(connection, blocks.model_id, calendar))


def _on_calendar(blocks: Blocks) -> Blocks:
    live = select(traffic_blocks).where(traffic_blocks.c.model_id == blocks.model_id, ~traffic_blocks.c.removed)
    for block in blocks.connection.execute(live).all():
        log = blocks.log(block.id)
        days = blocks.calendar.days(log["at"], log["zoned"])
        moving = np.flatnonzero(days.to_numpy(zero_copy_only=False) != np.datetime64(block.day))
        if len(moving):
            cells = blocks.cells(block.id).take(moving)
            blocks.take_out(block.id, log, moving)
            blocks.add(log.append_column("day", days).take(moving), cells)
    this_model = traffic_models.c.id == blocks.model_id
    blocks.connection.execute(update(traffic_models).where(this_model).values(asdict(blocks.calendar)))
    return blocks


class Upserter:
    """Stores lots of rows or labels. A row that comes again without a label keeps the one it has.

    With the model's `settings`, no row takes the place of another version's answer to the same request.
    """

    def __init__(
        self,
        blocks: Blocks,
        today: date,
        refill_removed_days: bool,
        outcome: Outcome | None = None,
        settings: ModelSettings | None = None,
    ) -> None:
        self._settings = settings
        self.outcome = outcome or Outcome()
        self.reused: defaultdict[date, ReusedIds] = defaultdict(ReusedIds)  # by the day of the rows that went
        self.overwritten_labels = 0
        self._blocks, self._today, self._refill = blocks, today, refill_removed_days
        self._removed = pa.array(blocks.days_removed(), pa.date32())
        self._had_rows, self._had_early = (
            blocks.connection.scalar(select(exists().where(table.c.model_id == blocks.model_id)))
            for table in (traffic_ids, traffic_early_labels)
        )

    def store(self, lot: Checked) -> None:
        """No id may be in two lots, or twice in one."""
        if lot.cells is not None and len(self._removed):
            lot = self._on_kept_days(lot)
        ids = lot.log["id"].combine_chunks()
        labels = lot.log["label"].to_numpy()
        homes = self._blocks.look_up(traffic_ids.c.block_id, ids) if self._had_rows else {}
        block_of_row = np.array([homes.get(row_id, 0) for row_id in ids.to_pylist()] if homes else [0] * len(ids))
        homeless = block_of_row == 0
        unstored = homeless.copy()
        for block, rows in grouped(block_of_row):
            if block:
                unstored[rows], labels[rows] = self._update(block, lot, rows)
        if lot.cells is None:
            self._keep_early(lot.log.filter(homeless))
            return
        if self._had_early and (early := self._blocks.look_up(traffic_early_labels.c.label, ids.filter(homeless))):
            self._blocks.forget(traffic_early_labels, pa.array(list(early)))
            labels = np.array([label or early.get(key) for key, label in zip(ids.to_pylist(), labels, strict=True)])
        self.outcome.added += int(homeless.sum())
        self._blocks.add(_with_labels(lot.log, labels).filter(unstored), lot.cells.take(np.flatnonzero(unstored)))

    def _update(self, block: int, lot: Checked, rows: Ints) -> tuple[Flags, np.ndarray]:
        """Give a block its new labels and take out its changed rows. Returns which those are, and all the labels."""
        log, given = self._blocks.log(block), lot.log.take(rows)
        positions = pc.index_in(given["id"], log["id"].combine_chunks()).to_numpy()
        stored = log.take(positions)
        labels = pc.coalesce(given["label"], stored["label"]).to_numpy()
        changed, shadows = np.zeros((2, len(given)), bool)
        if lot.cells is not None:
            changed = given["digest"].to_numpy() != stored["digest"].to_numpy()
            if changed.any() and self._settings and self._settings.columns.version:
                old = Checked(stored, self._blocks.cells(block).take(positions))
                shadows = are_shadows(Checked(given, lot.cells.take(rows)), old, self._settings)
                changed, labels = changed & ~shadows, np.where(shadows, stored["label"].to_numpy(), labels)
            if changed.any():
                cells = self._blocks.cells(block).take(positions[changed]), lot.cells.take(rows[changed])
                self._note_reused(block, stored.filter(changed), given.filter(changed), *cells)
        relabelled = (labels != stored["label"].to_numpy()) & ~changed
        self.overwritten_labels += int((relabelled & stored["label"].is_valid().to_numpy()).sum())
        if relabelled.any():
            all_labels = log["label"].to_numpy()
            all_labels[positions] = labels
            log = _with_labels(log, all_labels)
        if changed.any():
            self._blocks.take_out(block, log, positions[changed])
        elif relabelled.any():
            self._blocks.rewrite(block, log)
        self.outcome.replaced += int(changed.sum())
        self.outcome.relabelled += int(relabelled.sum())
        self.outcome.unchanged += int((~changed & ~relabelled & ~shadows).sum())
        self.outcome.shadows += int(shadows.sum())
        return changed, labels

    def _note_reused(self, block: int, stored: pa.Table, given: pa.Table, old: PackedCells, new: PackedCells) -> None:
        old_cells = stored["digest"].to_numpy() - time_digests(stored["at"], stored["zoned"])
        differ, moved = given["cells_digest"].to_numpy() != old_cells, given["at"].to_numpy() != stored["at"].to_numpy()
        some = np.flatnonzero(differ)[:COMPARED_ROWS]
        pairs = (comparable(log.take(some), cells.take(some)) for log, cells in ((stored, old), (given, new)))
        if not (len(some) and are_other_rows(*pairs)):
            differ &= moved
        if len(reused := given.filter(differ)):
            day = self._blocks.day_of(block)
            self.reused[day] += ReusedIds(len(reused), (str(reused["id"][0]), str(day), str(reused["day"][0])))

    def _keep_early(self, log: pa.Table) -> None:
        labelled = log.drop_null()
        count = len(labelled)
        if self._had_early:
            self._blocks.forget(traffic_early_labels, labelled["id"])
        columns = {name: labelled[name].combine_chunks() for name in ("id", "label")}
        constants: dict[str, Any] = {
            "model_id": np.full(count, self._blocks.model_id),
            "received_on": [self._today] * count,
        }
        insert_many(self._blocks.connection, traffic_early_labels, columns | constants)
        self.outcome.early += count
        self.outcome.unchanged += len(log) - count

    def _on_kept_days(self, lot: Checked) -> Checked:
        """A few late rows must not stand in for a whole day that is gone."""
        late = pc.is_in(lot.log["day"], self._removed).to_numpy()
        if self._refill:
            days = traffic_blocks.c.day.in_(lot.log["day"].filter(late).unique().to_pylist())
            gone = (traffic_blocks.c.model_id == self._blocks.model_id, traffic_blocks.c.removed, days)
            self._blocks.connection.execute(delete(traffic_blocks).where(*gone))
            return lot
        self.outcome.expired += int(late.sum())
        return Checked(lot.log.filter(~late), lot.cells.take(np.flatnonzero(~late)) if lot.cells else None)


def _with_labels(log: pa.Table, labels: np.ndarray) -> pa.Table:
    return log.set_column(log.column_names.index("label"), "label", pa.array(labels, pa.string()))


def remove_days(blocks: Blocks, before: date, may_go: Callable[[date], bool]) -> int:
    """Remove the rows of old days, and labels that have waited as long for theirs. Returns how many rows went."""
    connection, entry = blocks.connection, traffic_blocks.c
    old = select(traffic_blocks).where(entry.model_id == blocks.model_id, entry.day < before, ~entry.removed)
    going = [block for block in connection.execute(old) if may_go(block.day)]
    for block in going:
        blocks.forget(traffic_ids, blocks.log(block.id)["id"])
        for table in (traffic_logs, traffic_cells):
            connection.execute(delete(table).where(table.c.block_id == block.id))
        connection.execute(update(traffic_blocks).where(entry.id == block.id).values(removed=True))
    early = traffic_early_labels.c
    connection.execute(
        delete(traffic_early_labels).where(early.model_id == blocks.model_id, early.received_on < before)
    )
    return sum(block.rows for block in going)

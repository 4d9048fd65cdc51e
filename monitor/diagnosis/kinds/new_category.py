"""A code has values that it never had, perhaps as new names for old ones."""

from dataclasses import replace

import numpy as np

from monitor.arrays import Floats
from monitor.detection.alarm import Alarm, Signal
from monitor.detection.sample import Sample
from monitor.diagnosis.base import RowDiagnosis, place_words
from monitor.diagnosis.evidence import Evidence
from monitor.diagnosis.renaming import old_names
from monitor.incidents.incident import Hypothesis
from monitor.incidents.repair import Repair
from monitor.incidents.selection import Condition, Selection
from monitor.incidents.sentence import WHEN
from monitor.wording import listed, percent

_MOST_VALUES = 50
_VANISHED_ROWS = 10  # that were expected of a value, where none came
_RECURRING = 3  # separate stretches of days, which a weekday has in the reference and a month has not


class NewCategory(RowDiagnosis):
    """Values that neither the reference nor the days before had. Only a renaming is surely a fault."""

    name, role, signals, is_share = "new_category", "break", (Signal.NOVEL,), True

    def propose(self, alarm: Alarm, evidence: Evidence) -> Hypothesis | None:
        column = alarm.columns[0]
        is_number = not evidence.recent.codebook.is_category[evidence.recent.codebook.position[column]]
        seasonal = (
            not _recurs(evidence.frozen[column])
            if evidence.is_daily(column)
            else is_number and evidence.is_clumped(column)
        )
        if not evidence.is_code(column) or seasonal:
            return None
        rows, before = evidence.rows(alarm.onset), evidence.before(alarm.onset)
        now, usual, ever = (_shares(each, column) for each in (rows, before, evidence.recent.frozen))
        new = {value: share for value, share in now.items() if value not in ever and usual.get(value, 0) < share / 10}
        new = dict(sorted(new.items(), key=lambda each: -each[1])[:_MOST_VALUES])
        vanished = {value: s for value, s in usual.items() if value not in now and s * len(rows) >= _VANISHED_ROWS}
        pairs = old_names(new, vanished, len(rows))
        repair = Repair("rename", alarm.columns, sum(pairs.items(), ())) if pairs else None
        selection = Selection((Condition(column, tuple(new)),))
        found = self.new(alarm.columns, alarm.onset, values=tuple(new), rows=selection, repair=repair, vague=True)
        fitted = self.fit(replace(found, sure=bool(pairs)), evidence) if new else None
        return fitted if fitted and self.stands_out(fitted, evidence) else None

    def signal(self, hypothesis: Hypothesis, evidence: Evidence, rows: Sample) -> Floats:
        return rows.meet(Selection(hypothesis.rows.any_of)).astype(float)

    def undo(self, hypothesis: Hypothesis, evidence: Evidence, rows: Sample) -> Sample | None:
        if not hypothesis.repair:
            return None
        column, struck = hypothesis.columns[0], self.struck(hypothesis, rows)
        for new, old in hypothesis.repair.recoding.items():
            rows = rows.with_values(
                {column: rows.codebook.number(column, old)}, struck & rows.meet(Condition(column, (new,)))
            )
        return rows

    def describe(self, hypothesis: Hypothesis, past: bool) -> str:
        who, place = listed(hypothesis.columns), place_words(hypothesis)
        if hypothesis.repair:
            new, old = zip(*hypothesis.repair.recoding.items(), strict=True)
            names = f"new {'names' if len(new) > 1 else 'name'} {listed(new)}"
            return f"{who} {'seemed' if past else 'seems'} to call {listed(old)} by the {names}{place} {WHEN}"
        share = f"in {percent(hypothesis.level)} of rows{place}"
        return f"{who} {'had' if past else 'has'} new values ({listed(hypothesis.values)}) {share} {WHEN}"


def _shares(rows: Sample, column: str) -> dict[str, float]:
    values, counts = np.unique(rows[column][np.isfinite(rows[column])], return_counts=True)
    return {rows.codebook.text(column, value): count / len(rows) for value, count in zip(values, counts, strict=True)}


def _recurs(values: Floats) -> bool:
    starts = values[np.append(True, values[1:] != values[:-1])]
    return bool(np.median(np.unique(starts, return_counts=True)[1]) >= _RECURRING)

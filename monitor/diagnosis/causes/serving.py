"""The service does not give the model's predictions, or gives none. That shows row by row, and needs no labels."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations

import numpy as np
from scipy.special import bdtrc

from monitor.arrays import Flags, Floats
from monitor.detection.alarm import Alarm
from monitor.detection.sample import Sample
from monitor.diagnosis.base import RowDiagnosis, place_words
from monitor.diagnosis.evidence import Evidence
from monitor.diagnosis.scoring import Scored, VersionUnavailableError
from monitor.incidents.incident import Hypothesis
from monitor.incidents.sentence import WHEN
from monitor.stats.sums import Total
from monitor.wording import listed, number, percent

_BY_CHANCE = 1e-5
_LEAST_UNANSWERED = 0.02  # of the rows, beyond the usual
_TRIED_ROWS, _TRIED_COLUMNS, _PAIRED_COLUMNS = 30, 20, 8
_FACTORS = (10, 100, 1000, 60, 0.1, 0.01, 0.001, 1 / 60)
_MOST = 0.8  # of the differing rows must an explanation give


class ServingBreak(RowDiagnosis):
    """Its `witness` is "differs" or "unanswered". It looks at the rows as logged, as the service did."""

    name, origin = "serving", "serving"

    def propose(self, alarm: Alarm, evidence: Evidence) -> Hypothesis | None:
        lasting = [each.witness for each in evidence.lasting if each.origin == "serving"]
        imitated = evidence.reference.fidelity is not None
        if imitated and any(each.is_break for each in evidence.lasting):  # a surrogate may be wrong about such rows
            lasting.append("differs")
        evidence = evidence.given(())
        sums, whole, today = evidence.day.sums, evidence.reference.whole, evidence.recent.samples.get(evidence.today)
        if today is None:
            return None
        found = None
        count, usual = sums.total[Total.MISMATCHED], (whole.total[Total.MISMATCHED] + 1) / (whole.rows + 1)
        if "differs" not in lasting and count and _is_more(count, sums.rows, usual):
            found = self.new((), evidence.today, kind="prediction_mismatch", witness="differs", sure=True)
            found = replace(found, figures={"imitated": 1.0}) if imitated else found
        if not found and "unanswered" not in lasting and (count := np.isnan(today.served).sum()):
            usual = max(
                np.isnan(rows.served).mean() for rows in (evidence.recent.frozen, evidence.before(evidence.today))
            )
            if count / len(today) >= 2 * usual + _LEAST_UNANSWERED and _is_more(count, len(today), usual + 1e-3):
                found = self.new((), evidence.today, kind="prediction_mismatch", witness="unanswered", sure=True)
        return found and self.fit(found, evidence)

    def review(self, hypothesis: Hypothesis, evidence: Evidence, calm_days: int) -> Hypothesis:
        return super().review(hypothesis, evidence.given(()), calm_days)

    def is_share(self, hypothesis: Hypothesis) -> bool:
        return True

    def signal(self, hypothesis: Hypothesis, evidence: Evidence, rows: Sample) -> Floats:
        if hypothesis.witness == "unanswered":
            return 1.0 * np.isnan(rows.served)
        return 1.0 * as_served(evidence.score(rows), evidence)[0]

    def sized(self, hypothesis: Hypothesis, evidence: Evidence, rows: Sample) -> Hypothesis:
        if hypothesis.witness == "unanswered" or evidence.age(hypothesis.since) > evidence.parameters.lasting_days:
            return hypothesis
        scored = evidence.score(rows)
        differing = scored.take(as_served(scored, evidence)[0])
        columns, note = _reason(differing, evidence) if len(differing.loss) >= 5 else ((), "")
        return replace(hypothesis, columns=columns, note=note)

    def describe(self, hypothesis: Hypothesis, past: bool) -> str:
        share = f"{percent(hypothesis.level)} of rows{place_words(hypothesis)} {WHEN}"
        if hypothesis.witness == "unanswered":
            return f"No prediction {'was' if past else 'is'} logged for {share}"
        reason = f" ({hypothesis.note})" if hypothesis.note else ""
        if "imitated" in hypothesis.figures:
            return f"Served predictions {'were' if past else 'are'} far from the surrogate's in {share}{reason}"
        return f"Served predictions {'differed' if past else 'differ'} from the model's own in {share}{reason}"


def as_served(own: Scored, evidence: Evidence) -> tuple[Flags, Floats]:
    """Which rows were served another prediction than the model's `own`, and the margins of what was served."""
    differs, margin = np.zeros(len(own.loss), bool), own.margin.copy()
    for version in set(own.rows.version.tolist()):
        if evidence.can_score(version):
            its = own.rows.version == version
            differs[its], margin[its] = evidence.reference.served(
                version, own.rows.served[its], own.margin[its], own.prediction[its]
            )
    return differs, margin


def _is_more(count: float, rows: int, usual: float) -> bool:
    return bool(bdtrc(count - 1, rows, min(usual, 1)) <= _BY_CHANCE)


def _reason(differing: Scored, evidence: Evidence) -> tuple[tuple[str, ...], str]:
    """The input that the service misread, if that gives what it served, and the words for it."""
    some = differing.take(np.argsort(differing.rows.draw, kind="stable")[:_TRIED_ROWS])
    levels, counts = np.unique(differing.rows.served, return_counts=True)
    readings = list(_misreadings(some.rows, evidence))
    if len(levels) > 1 and counts.max() < _MOST * counts.sum() and readings:
        tiled = some.take(np.tile(np.arange(len(some.loss)), len(readings)))
        margins = evidence.recent.scorer.margins(Sample.concat([rows for *_, rows in readings]))
        given = ~as_served(evidence.score_at(tiled, margins), evidence)[0].reshape(len(readings), -1)
        if given.mean(axis=1).max() >= _MOST:
            return readings[int(given.mean(axis=1).argmax())][:2]
    if counts.max() >= _MOST * counts.sum():
        return (), f"{'they are all' if len(levels) == 1 else 'most are'} {number(levels[counts.argmax()])}"
    own = differing.prediction
    if (
        own.shape[1] == 1
        and np.mean(np.isin(differing.rows.served.astype(np.float32), own.astype(np.float32))) >= _MOST
    ):
        return (), "they are other rows' predictions"
    return (), ""


def _misreadings(rows: Sample, evidence: Evidence) -> Iterator[tuple[tuple[str, ...], str, Sample]]:
    codebook, everywhere, columns = rows.codebook, np.ones(len(rows), bool), evidence.recent.model_columns
    numbers = [name for name in columns if not codebook.is_category[codebook.position[name]]]
    for name in columns[:_TRIED_COLUMNS]:
        known = np.sort(evidence.frozen[name][np.isfinite(evidence.frozen[name])])
        ways: dict[str, Floats | float] = {"0": 0.0} if name in numbers else {}
        ways |= {"missing": np.nan} if _takes_nulls(rows, name, evidence) else {}
        if name in numbers and len(known):
            ways |= {number(each): float(each) for each in (-1.0, known[len(known) // 2], known.mean())}
            ways |= {f"{factor:.3g} times its value": rows[name] * factor for factor in _FACTORS}
        elif len(known):
            levels, counts = np.unique(known, return_counts=True)
            ways |= {listed([codebook.text(name, each)]): float(each) for each in levels[np.argsort(-counts)[:3]]}
        for words, values in ways.items():
            yield (
                (name,),
                f"they are what it gives if {listed([name])} is {words}",
                rows.with_values({name: values}, everywhere),
            )
    for a, b in combinations(numbers[:_PAIRED_COLUMNS], 2):
        exchanged = rows.with_values({a: rows[b], b: rows[a]}, everywhere)
        yield (a, b), f"they are what it gives if {listed([a, b])} are swapped", exchanged


def _takes_nulls(rows: Sample, name: str, evidence: Evidence) -> bool:
    try:
        evidence.recent.scorer.margins(rows.take(slice(1)).with_values({name: np.nan}, np.ones(1, bool)))
    except VersionUnavailableError:
        return False
    return True

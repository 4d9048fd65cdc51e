"""Tries rows on a copy of the detector, without their labels. The gate and the look at today both do."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from datetime import date

import numpy as np

from monitor.diagnosis.detector import Detector
from monitor.diagnosis.history import MeasuredDay, sample_size
from monitor.incidents.incident import Incident
from monitor.scoring.deployment import grouped
from monitor.stats.accumulate import add_scores
from monitor.stats.sums import Sums
from monitor.traffic.rows import Rows
from monitor.traffic.sampling import draw
from monitor.watching.repairing import Watched


def without_labels(rows: Rows) -> Rows:
    return replace(rows, log=rows.log.assign(label=rows.log["label"].mask(np.ones(len(rows), bool))))


def faults_shown(detector: Detector, days: Mapping[date, Sequence[tuple[Watched, Rows]]]) -> list[Incident]:
    """The pages on inputs and serving that the days open, or still show. Each is as its last such day left it."""
    detector, found = detector.fork(), dict[int, Incident]()
    detector.last_day = date.max.toordinal()  # nobody will read its notices
    for day, parts in days.items():
        with ExitStack() as stack:
            for own, rows in parts:
                if surrogates := own.scorer.deployment.surrogates:
                    stack.enter_context(surrogates.trying(day, rows))
            detector.step(day, [_measured(own, rows) for own, rows in parts])
        found |= {k: each for k, each in enumerate(detector.tracker.incidents) if _stops(each, day.toordinal())}
    return list(found.values())


def _stops(incident: Incident, day: int) -> bool:
    shows = any(part.is_fault and part.origin in ("input", "serving") and part.covers(day) for part in incident.parts)
    return shows and incident.is_open and incident.is_page and not incident.accepted


def _measured(watched: Watched, rows: Rows) -> MeasuredDay:
    """Without labels the detector reads no SHAP value of the day, so its rows are scored and not explained."""
    root, by_version = watched.scorer, dict[str, Sums]()
    for version, own in grouped(root.deployment.scoring_versions(root.version, rows)):
        scorer, sums = root.for_version(version), by_version.setdefault(version, root.zeros())
        for part in scorer.parts(rows.take(own)):
            scores, codes = scorer.score(part), root.baseline.slicing.codes(part.features)
            differing, weights = scorer.differing(scorer.logged(part), scores.prediction), part.log["weight"].to_numpy()
            add_scores(sums, codes, scores, scores.loss, weights, differing, root.baseline.calibration)
    sample = draw([rows], sample_size(len(root.baseline.inputs))) or rows
    return MeasuredDay(watched.reference(), by_version, False, (sample.features, sample.log, root.versions_of(sample)))

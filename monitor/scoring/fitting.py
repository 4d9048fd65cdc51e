"""Fits a baseline to the reference days."""

from collections.abc import Iterator, Sequence
from dataclasses import fields
from functools import partial

import numpy as np
import pandas as pd

from monitor.attribution.explainer import LossExplainer
from monitor.attribution.results import Scores
from monitor.baseline.frozen import Baseline, settled_inputs
from monitor.baseline.last_steps import LastSteps
from monitor.baseline.logged_predictions import check_reference
from monitor.config.section import Span
from monitor.errors import InputError
from monitor.models.inputs import Input
from monitor.performance.segments import refuse_id_like
from monitor.scoring.deployment import Deployment, grouped
from monitor.scoring.same_model import first_predictions
from monitor.scoring.scorer import objective_of, require_fit
from monitor.scoring.spellings import plainest_inputs, reads_otherwise, require_known_values
from monitor.scoring.unscorable import UsualCells, unscorable
from monitor.stats.calibration import fit_calibration
from monitor.stats.feature_slices import choose_slices
from monitor.stats.label_free import assumed_calibration
from monitor.stats.slice_index import Slicing
from monitor.traffic.rows import MAX_BAD_SHARE, Rows
from monitor.traffic.sampling import draw

SAMPLE_ROWS = 30_000
SAMPLE_CELLS = 10_000_000
MIN_LABELLED_ROWS = 30
# Default background sizes for models whose cost per explained row grows with the background.
COSTLY_BACKGROUND, BLACK_BOX_BACKGROUND = 100, 16


class ReferenceLacksLabelsError(InputError):
    """The reference has rows, but too few labels to learn what is normal."""


class ReferenceLacksModelError(InputError):
    """No version that served on the reference days can be loaded."""


def fit_baseline(deployment: Deployment, version: str, reference: Span) -> Baseline:
    """Read the reference and choose the background, slices and calibration.

    The features are those of `version`. Rows of versions that inherit its baseline are scored by their own models.
    """
    settings, model, where = deployment.settings, deployment.model(version), _where(deployment, reference)
    own = {each.name: each.categories for each in model.inputs}
    segments = (Input(segment, "category") for segment in settings.segments if segment not in own)
    exact = (*(each.as_logged for each in model.inputs), *segments)
    sample, explainer = _sample_and_explainer(deployment, version, reference, exact)
    wanted = plainest_inputs(explainer, exact, sample)
    if any(reads_otherwise(before, after, sample) for before, after in zip(exact, wanted, strict=True)):
        sample, explainer = _sample_and_explainer(deployment, version, reference, wanted)
    if sample.log["prediction"].isna().all():
        require_known_values(explainer.model, sample, where)
    slices = [
        choose_slices(player, sample.features[list(columns)], own[columns[0]])
        for player, columns in explainer.columns.items()
    ]
    others = [segment for segment in settings.segments if segment not in explainer.columns]
    slicing = Slicing(slices, [choose_slices(segment, sample.features[[segment]]) for segment in others])

    labelled = usable_rows(sample) if settings.columns.label else sample
    parts = list(_by_version(deployment, version, explainer, slicing, sample, labelled))
    if (count := sum(len(rows) for _, _, rows in parts)) < MIN_LABELLED_ROWS:
        if not settings.columns.label:
            raise InputError(
                f"The reference of {where} has {count} rows and needs {MIN_LABELLED_ROWS}; choose a longer one."
            )
        raise ReferenceLacksLabelsError(
            f"The reference of {where} has {count} labelled rows and needs {MIN_LABELLED_ROWS}; "
            "load its labels, or choose a longer one. For a model that never gets any, leave out columns.label."
        )
    scored = [
        deployment.anchored(v, each, rows, each.score(rows.features, rows.log["label"])) for v, each, rows in parts
    ]
    scores = Scores(*(np.concatenate([getattr(each, field.name) for each in scored]) for field in fields(Scores)))
    spread = float(scores.prediction.std())
    last_steps, doubt = LastSteps(), None
    for rows in (rows for name, _, rows in parts if name == version and not deployment.surrogates):
        logged = np.where(deployment.versions_of(rows) == version, rows.log["prediction"], np.nan)
        last_steps, doubt = check_reference(explainer, rows, logged, settings, where, deployment.traffic.other_numbers)

    labels = pd.concat([rows.log["label"] for _, _, rows in parts])
    if not settings.columns.label:
        calibration = assumed_calibration(scores, explainer.loss, classifies=settings.task != "regression")
    else:
        targets = explainer.targets(labels, len(labels))[:, 0] if settings.task == "regression" else None
        calibration = fit_calibration(scores, targets)
    background_rows = settings.background_rows
    if explainer.background_matters and "background_rows" not in settings.model_fields_set:
        background_rows = BLACK_BOX_BACKGROUND if explainer.costly else COSTLY_BACKGROUND
    inputs = settled_inputs(wanted, sample.features)
    about_model = objective_of(explainer), explainer.model.reading, doubt, last_steps
    kept = {version: first_predictions(explainer, sample)}
    return Baseline(inputs, slicing, calibration, background_rows, spread, sample, *about_model, kept)


def usable_rows(sample: Rows) -> Rows:
    """Those with a label and a weight, from which a baseline learns."""
    return sample.take((sample.log["label"].notna() & (sample.log["weight"] > 0)).to_numpy())


def _sample_and_explainer(
    deployment: Deployment, version: str, reference: Span, inputs: Sequence[Input]
) -> tuple[Rows, LossExplainer]:
    """The reference's sample, without the few rows that the model cannot score."""
    sample = draw_reference(deployment, version, reference, inputs)
    if sample is None:
        raise _no_rows(_where(deployment, reference))
    refuse_id_like(sample.features, deployment.settings.segments)
    settings, failure = deployment.settings, None
    explainer_on = partial(deployment.explainer, version, background_rows=BLACK_BOX_BACKGROUND)
    oddest = UsualCells.of(sample, settings.task == "regression", MAX_BAD_SHARE).oddest(sample)
    try:
        explainer = explainer_on(sample)
    except InputError as error:  # a bad row may be among the background
        if not 0 < len(oddest) < len(sample):
            raise
        explainer, failure = explainer_on(sample.without(list(oddest.index))), error
    bad = list(unscorable(explainer, sample, oddest, settings.columns.label or ""))
    if 0 < len(bad) <= max(1, MAX_BAD_SHARE * len(sample)):  # each day reports its own bad rows
        sample = sample.without(bad)
        return sample, explainer_on(sample)
    if failure:
        raise failure
    return sample, explainer


def draw_reference(deployment: Deployment, version: str, reference: Span, inputs: Sequence[Input]) -> Rows | None:
    """The baseline's sample: a seeded draw from the reference days that are not excluded."""
    settings = deployment.settings
    excluded = pd.to_datetime([day for day in reference.days() if settings.is_excluded(day)])
    batches = deployment.read(version, inputs, reference.start, reference.end)
    if len(excluded):
        batches = (batch.take(~batch.log["day"].isin(excluded).to_numpy()) for batch in batches)
    return draw(batches, max(min(SAMPLE_ROWS, SAMPLE_CELLS // len(inputs)), settings.background_rows))


def founding_version(deployment: Deployment, version: str, reference: Span) -> str:
    """The version to fit a baseline with: `version`, if it is listed.

    Else it is the busiest of those on the reference days that can be loaded. The one that the config names comes first.
    """
    if version in deployment.settings.versions.listed:
        return version
    counts = pd.Series(dtype=float)
    for batch in deployment.traffic.read((), reference.start, reference.end):
        counts = counts.add(pd.Series(deployment.versions_of(batch)).value_counts(), fill_value=0)
    problems = []
    for found in sorted(counts.index, key=lambda name: (name != deployment.settings.version, -counts[name], name)):
        try:
            deployment.model(found)
        except InputError as error:
            problems.append(str(error))
        else:
            return str(found)
    if not problems:
        raise _no_rows(_where(deployment, reference))
    raise ReferenceLacksModelError(
        f"No version that served the reference of {_where(deployment, reference)} can be loaded. {problems[0]}"
    )


def _by_version(
    deployment: Deployment, owner: str, explainer: LossExplainer, slicing: Slicing, sample: Rows, labelled: Rows
) -> Iterator[tuple[str, LossExplainer, Rows]]:
    for version, positions in grouped(deployment.scoring_versions(owner, labelled)):
        try:
            own = explainer
            if version != owner:
                own = deployment.explainer(version, sample, BLACK_BOX_BACKGROUND)
                require_fit(own, version, slicing, objective_of(explainer))
        except InputError:
            continue  # the night reports it, day by day
        yield version, own, labelled.take(positions)


def _where(deployment: Deployment, reference: Span) -> str:
    return f"model {deployment.name!r} from {reference.start} to {reference.end}"


def _no_rows(where: str) -> InputError:
    return InputError(f"There are no reference rows for {where}; load them, or correct `reference` in the config.")

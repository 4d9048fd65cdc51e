"""Makes a baseline from the reference days."""

from collections.abc import Iterator
from datetime import UTC, datetime

import numpy as np
import pandas as pd

from monitor.attribution.groups import players_of
from monitor.baseline.frozen import Baseline, settled_inputs
from monitor.baseline.logged_predictions import mismatches
from monitor.config.settings import Span
from monitor.errors import InputError
from monitor.models.inputs import Input
from monitor.models.loading import model_hash
from monitor.project.monitored import explainer_for, served_rows, version_filter
from monitor.project.project import Project
from monitor.project.sources import open_traffic
from monitor.stats.calibration import fit_calibration
from monitor.stats.feature_slices import choose_slices
from monitor.stats.slice_index import Slicing
from monitor.store.results import baselines
from monitor.store.results.baselines import BaselineRecord
from monitor.traffic.rows import Rows
from monitor.traffic.sampling import draw

SAMPLE_ROWS = 30_000
SAMPLE_CELLS = 10_000_000
MIN_LABELLED_ROWS = 30
# The default background, where each of its rows adds to the cost of every row explained.
COSTLY_BACKGROUND, BLACK_BOX_BACKGROUND = 100, 16


class ReferenceLacksLabelsError(InputError):
    """The reference has rows, but too few labels to learn what is normal."""


def build_baseline(project: Project, name: str, version: str, reference: Span) -> Baseline:
    """Read the reference and choose the background, slices and calibration. Nothing is stored."""
    settings, model = project.settings.model_named(name), project.model(name, version)
    where = f"model {name!r} from {reference.start} to {reference.end}"
    own = {each.name for each in model.inputs}
    wanted = (*model.inputs, *(Input(segment, "category") for segment in settings.segments if segment not in own))

    def healthy_rows() -> Iterator[Rows]:
        excluded = pd.to_datetime([day for day in reference.days() if settings.is_excluded(day)])
        chosen = version_filter(settings, version)
        for batch in open_traffic(project, name).read(wanted, reference.start, reference.end, version=chosen):
            yield batch.take(~batch.log["day"].isin(excluded).to_numpy()) if len(excluded) else batch

    size = max(min(SAMPLE_ROWS, SAMPLE_CELLS // len(model.inputs)), settings.background_rows)
    sample = draw(healthy_rows(), size)
    if sample is None:
        raise InputError(f"There are no reference rows for {where}; load them, or correct `reference` in the config.")
    labelled = sample.take((sample.log["label"].notna() & (sample.log["weight"] > 0)).to_numpy())
    if len(labelled) < MIN_LABELLED_ROWS:
        raise ReferenceLacksLabelsError(
            f"The reference of {where} has {len(labelled)} labelled rows and needs {MIN_LABELLED_ROWS}; "
            "load its labels, or choose a longer one."
        )
    explainer = explainer_for(project, name, version, sample.features.head(BLACK_BOX_BACKGROUND))
    scores = explainer.score(labelled.features, labelled.log["label"])
    classifies, spread = settings.task != "regression", float(scores.prediction.std())

    logged = np.where(served_rows(settings, version, labelled), labelled.log["prediction"], np.nan)
    differing = mismatches(logged, scores.prediction, spread, classifies)
    half = np.isfinite(logged).sum() / 2
    if differing.sum() > half:
        if settings.task == "binary" and mismatches(1 - logged, scores.prediction, spread, True).sum() < half:
            first, second = explainer.classes or ()
            raise InputError(
                f"The logged predictions of {where} are the probability of class {first!r}, and that of the model's "
                f"second class, {second!r}, is needed; name a column that holds it, or remove columns.prediction."
            )
        row = int(differing.argmax())
        raise InputError(
            f"The logged predictions of {where} differ from the model's own in "
            f"{differing.sum() / np.isfinite(logged).sum():.0%} of rows (row {labelled.log['id'][row]}: logged "
            f"{logged[row]:.6g}, the model gives {scores.prediction[row].max():.6g}), so this is not the model that "
            "served; name the right file, or remove columns.prediction if the service alters the model's output."
        )

    trained = {each.name: each.categories for each in model.inputs}
    slices = [
        choose_slices(player, sample.features[list(columns)], trained[columns[0]])
        for player, columns in players_of(model.inputs, settings.groups).items()
    ]
    sliced = {each.name for each in slices}
    segments = [choose_slices(each, sample.features[[each]]) for each in settings.segments if each not in sliced]
    inputs = settled_inputs(wanted, sample.features)
    calibration = fit_calibration(
        scores, None if classifies else explainer.targets(labelled.log["label"], len(labelled))[:, 0]
    )
    background_rows = settings.background_rows
    if explainer.background_matters and "background_rows" not in settings.model_fields_set:
        background_rows = COSTLY_BACKGROUND if explainer.exact else BLACK_BOX_BACKGROUND
    return Baseline(inputs, Slicing(slices, segments), calibration, background_rows, spread, sample)


def reference_differs(project: Project, record: BaselineRecord) -> bool:
    """Whether the reference, as it is now, would give another baseline."""
    _, sample = _build(project, record).stored()
    with project.database.read() as connection:
        return sample != baselines.frozen_parts(connection, record.id)[1]


def freeze(project: Project, record: BaselineRecord) -> None:
    """Build a baseline and store it, in place of all that was measured with an earlier form of it."""
    baseline = _build(project, record)
    frozen, sample = baseline.stored()
    digest = model_hash(project.version(record.model, record.version).model, project.folder)
    slicing = baseline.slicing
    with project.database.write() as connection:
        baselines.forget_results(connection, record.id)
        baselines.change(
            connection, record.id, frozen=frozen, sample=sample, model_hash=digest, frozen_at=datetime.now(UTC)
        )
        baselines.name_slices(connection, record.id, slicing)


def _build(project: Project, record: BaselineRecord) -> Baseline:
    reference = Span(start=record.reference_start, end=record.reference_end)
    return build_baseline(project, record.model, record.version, reference)

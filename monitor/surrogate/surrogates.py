"""The surrogates of all versions of one model."""

import hashlib
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import date, timedelta
from functools import cached_property, partial

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from monitor.arrays import Floats
from monitor.config.settings import ModelSettings
from monitor.errors import InputError
from monitor.models.model import Model, Structure
from monitor.stats.hash_sampling import uniform_hash
from monitor.surrogate.asking import AskedTraffic
from monitor.surrogate.boosting import ensemble_of
from monitor.surrogate.fidelity import Fidelity
from monitor.surrogate.learning import Follower, found, ordinals
from monitor.surrogate.outline import margins_of, objective_of, outline_of
from monitor.surrogate.state import BASE_PART, Fit, Parts, State
from monitor.surrogate.straying import FAR_SIGMAS
from monitor.traffic.rows import Rows, Traffic
from monitor.traffic.sampling import draw, fair_part

_REFERENCE_ROWS, _REFERENCE_CELLS = 30_000, 2_000_000
_DAY_ROWS = 2000
_READ_AT_ONCE, _CELLS_AT_ONCE = 50_000, 2_000_000  # rows
_MODELS_KEPT = 16
_SHAPING = {"task", "features", "loss", "loss_parameter", "reference", "timezone", "timestamps_are_utc", "version"}


class Surrogates:
    """They are fitted to the reference on first use, unless `parts` holds them, and learn later days by `follow`.

    `black_box` loads the model that gives the predictions, where none are logged.
    """

    def __init__(
        self,
        settings: ModelSettings,
        open_traffic: Callable[[], Traffic],
        parts: Parts | None = None,
        black_box: Callable[[], Model] | None = None,
    ) -> None:
        self._settings, self._open_traffic, self._black_box = settings, open_traffic, black_box
        self._parts, self._objective = parts or Parts(), objective_of(settings)
        stored = self._parts.state()
        self._known = stored if stored and stored.key == self._key else None
        self._models: dict[str | None, Model] = {}

    @property
    def are_fitted(self) -> bool:
        return self._known is not None

    @property
    def through(self) -> date:
        return date.fromordinal(self._state.through)

    @property
    def fidelity(self) -> Fidelity:
        return Fidelity.of(self._state.held_out)

    def traffic(self) -> Traffic:
        """With a prediction in each row, if it is the black box that gives them."""
        return self._asked or self._open_traffic()

    def changed_parts(self) -> dict[str, bytes | None]:
        return self._parts.changed(self._state)

    def follow(self, last: date, accepted: int = 0) -> bool:
        """Learn the days up to `last` that are new, and return whether there were any.

        `accepted` counts the faults of the service that people have accepted.
        """
        state = self._state
        if last.toordinal() <= state.through:
            return False
        follower = Follower(state, self._parts, self._settings)
        follower.accept(max(accepted, state.accepted))
        for day, rows in self._days(self.through + timedelta(days=1), last):
            follower.take(day, rows)
        state.through = last.toordinal()
        self._models.clear()
        return True

    @contextmanager
    def trying(self, day: date, rows: Rows) -> Iterator[None]:
        """Within the block, a day that has not been followed counts as one of a faulty service if `rows` show that."""
        fits = Follower(self._state, self._parts, self._settings).at_fault(_sampled(rows))
        for fit in fits:
            fit.strayed.append(day.toordinal())
        try:
            yield
        finally:
            for fit in fits:
                fit.strayed.pop()

    def versions_of(self, log: pd.DataFrame) -> NDArray[np.object_]:
        """Without a version column, a version begins on each day on which the predictions changed abruptly."""
        if self._settings.versions.by_column:
            return self._settings.versions.of_rows(log)
        starts = np.array([date.fromordinal(day) for day, _ in self._state.starts], "datetime64[D]")
        names = np.array([self._settings.versions.first, *(name for _, name in self._state.starts)], dtype=object)
        return np.asarray(names[np.searchsorted(starts, log["day"].to_numpy("datetime64[D]"), side="right")])

    def model(self, version: str) -> Model:
        correction, coding = self._fit(version).correction, self._state.coding
        if correction not in self._models:
            if len(self._models) >= _MODELS_KEPT:
                del self._models[next(iter(self._models))]
            parts = [self._parts[name] for name in (BASE_PART, correction) if name]
            trees = ensemble_of(parts, len(coding.names))
            structure = Structure(trees, coding.encode, np.arange(len(coding.names)))
            self._models[correction] = Model(
                None, coding.inputs, self._objective, lambda cells: trees.margin(coding.encode(cells)), structure
            )
        return self._models[correction]

    def anchors(self, rows: Rows, version: str, given: Floats | None = None) -> Floats:
        """What to add to the surrogate's margins to get the model's own: (rows, 2). `given` are those margins.

        The first is for the rows as logged, whose own prediction is the logged one, unless it lies far off on a day on
        which the service was at fault. The second is for the rows once they are altered: an ordinary error of the
        surrogate stays with its row, but a large one came with the broken value.
        """
        fit = self._fit(version)
        if given is None:
            structure = self.model(version).structure
            assert structure is not None
            given = structure.form.margin(self._state.coding.of_frame(rows.features))[:, 0]
        gap = np.nan_to_num(margins_of(rows.log["prediction"].to_numpy(dtype=float), self._objective.link) - given)
        ordinary = np.where(np.abs(gap) <= FAR_SIGMAS * math.sqrt(self._state.usual_error(fit)), gap, 0)
        return np.column_stack([np.where(np.isin(ordinals(rows), fit.strayed), ordinary, gap), ordinary])

    def _fit(self, version: str) -> Fit:
        """The newest stands in for a version that has not been followed yet."""
        fits = self._state.fits
        return fits.get(version) or next(reversed(fits.values()))

    @cached_property
    def _asked(self) -> Traffic | None:
        if self._black_box is None or self._settings.columns.prediction:
            return None
        return AskedTraffic(self._open_traffic(), self._settings, self._black_box)

    @property
    def _key(self) -> str:
        settings = self._settings
        healthy = [day for day in settings.reference.days() if not settings.is_excluded(day)]
        shaping = settings.model_dump(include=_SHAPING), settings.columns.model_dump(exclude={"id", "label"}), healthy
        return hashlib.sha256(repr(shaping).encode()).hexdigest()

    @property
    def _state(self) -> State:
        if self._known is None:
            settings, reference, inputs = self._settings, self._settings.reference, outline_of(self._settings).inputs
            excluded = pd.to_datetime([day for day in reference.days() if settings.is_excluded(day)])
            batches = self.traffic().read(inputs, reference.start, reference.end)
            healthy = (batch.take(~batch.log["day"].isin(excluded).to_numpy()) for batch in batches)
            sample = draw(healthy, max(min(_REFERENCE_ROWS, _REFERENCE_CELLS // len(inputs)), _DAY_ROWS))
            if sample is None:
                raise InputError(
                    f"There are no reference rows from {reference.start} to {reference.end} to fit a surrogate to; "
                    "load them, or correct `reference` in the config."
                )
            self._known = found(sample, settings, self._key, self._parts)
        return self._known

    def _days(self, first: date, last: date) -> Iterator[tuple[date, Rows]]:
        """A sample of each day that is not excluded. Small days are read together."""
        traffic, inputs = self.traffic(), self._state.coding.inputs
        stamps, most = traffic.stamps(first, last), min(_READ_AT_ONCE, _CELLS_AT_ONCE // len(inputs))
        runs: list[list[date]] = []
        rows = most
        for day in sorted(stamps):
            if (rows := rows + stamps[day].rows) > most or not runs:
                runs.append([])
                rows = stamps[day].rows
            runs[-1].append(day)
        for run in runs:
            batches: list[Rows] = []
            with suppress(InputError):  # the run names the rows that cannot be read
                parts = math.ceil(stamps[run[0]].rows / max(most, _DAY_ROWS)) if len(run) == 1 else 1
                batches = list(fair_part(partial(traffic.read, inputs, run[0], run[-1]), parts, self._settings))
            if batches:
                whole = Rows.concat(batches)
                own = sorted((pd.Timestamp(day).date(), at) for day, at in whole.log.groupby("day").indices.items())
                yield from ((day, _sampled(whole.take(at))) for day, at in own if not self._settings.is_excluded(day))


def _sampled(rows: Rows) -> Rows:
    """Unlike `draw`, this keeps the times."""
    return rows.take(np.argsort(uniform_hash(rows.log["id"]), kind="stable")[:_DAY_ROWS])

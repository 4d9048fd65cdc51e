"""SHAP loss values of any model."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import Any

import numpy as np

from monitor.arrays import Floats
from monitor.attribution.exact import ExactKernel, block_rows
from monitor.attribution.groups import Groups, players_of
from monitor.attribution.labels import read_targets
from monitor.attribution.losses.choice import loss_of, settle
from monitor.attribution.margins import checked_reading, margin_form, native_margin, native_output
from monitor.attribution.results import Attribution, Explanation, Scores
from monitor.attribution.sampling import SamplingKernel
from monitor.attribution.slopes import Slopes
from monitor.attribution.trees.kernel import is_deep
from monitor.config.settings import LossName, Task
from monitor.errors import InputError, MonitorError
from monitor.models.cells import Cells, as_pandas, read_cells
from monitor.models.ensemble import Ensemble
from monitor.models.loading import load_model
from monitor.models.model import texts
from monitor.models.naming import fitted_to

ADDITIVITY_TOLERANCE = 1e-5


class LossExplainer:
    """Splits each row's loss among the model's features, against every row of a background sample.

    `model` is a fitted model, a function of a DataFrame, or the path of a model file. The background and all rows are
    pandas, polars or Arrow tables. `threads` defaults to all cores.
    `groups` maps a name to the columns, or a pattern of columns, that count as one feature. `task`, `loss`,
    `loss_parameter` and `classes` are for models that do not say. `seed` matters only where values are sampled.
    """

    def __init__(
        self,
        model: Any,
        background: Any,
        threads: int | None = None,
        *,
        groups: Groups | None = None,
        task: Task | None = None,
        loss: LossName | None = None,
        loss_parameter: float | None = None,
        classes: Sequence[object] | None = None,
        seed: int = 0,
    ) -> None:
        background = as_pandas(background, "background")
        if background.empty:
            raise InputError("The background must have at least one row.")
        if threads is not None and threads < 1:
            raise InputError(f"threads is {threads}; give 1 or more, or None for all cores.")
        self._threads, self._seed = threads or _cores(), seed
        self.model = fitted_to(load_model(model), background)
        self.columns = players_of(self.model.inputs, groups)
        self.features = tuple(self.columns)
        self.background = self.cells(background)
        if self.model.structure and self.model.needs_no_library:
            width = self.model.structure.form.width
        else:
            native = native_output(self.model, self.background)
            self.model, width = checked_reading(self.model, self.background, native), native.shape[1]
        self.objective = settle(self.model.objective, width, task, loss, loss_parameter)
        self.loss = loss_of(self.objective)
        self.loss_name = self.loss.name
        structure = self.model.structure
        self.exact, self.method = structure is not None, self.model.method
        self._form = margin_form(structure, self.model.objective, self.objective) if structure else None
        self.background_margin = self.encode(self.background)[1]
        self._outputs = self.background_margin.shape[1]
        self._base = self.loss.mean_over(self.background_margin)
        self.classes = self._classes(classes)

    @property
    def costly(self) -> bool:
        """Whether a row costs so much that the daily job explains only a sample."""
        return self._form is None or self._form.has_lookups

    @property
    def background_matters(self) -> bool:
        """Whether a row's cost grows in step with the background, as it does where tables cannot serve."""
        if self._form is None or self.costly:
            return True
        ensembles = [form for form, _ in self._form.parts if isinstance(form, Ensemble)]
        deep = any(is_deep(trees) for form in ensembles for trees in form.outputs)
        return deep or not Slopes(self._form, self.loss).smooth

    def explain(self, rows: Any, labels: Any) -> Explanation:
        """Each row's SHAP loss values. Labels are numbers, flags or the names of classes, in the rows' order."""
        cells, target = self._read(rows, labels)
        if np.isnan(target).any():
            raise InputError(f"Row {np.isnan(target[:, 0]).argmax()} has no label; leave out the rows without one.")
        values, base = np.empty((len(cells), len(self.features))), np.empty(len(cells))
        kernel = self._kernel
        errors = np.empty_like(values) if isinstance(kernel, SamplingKernel) and kernel.sampled else None

        def work(block: slice) -> None:
            encoded, sums, margin = self._forward(cells.take(block))
            weighed = kernel.weigh(encoded, sums, [target[block]], plain=False)
            values[block], base[block] = weighed.values[0], self._base(target[block])
            self._make_additive(values[block], base[block], margin, target[block])
            if errors is not None:
                errors[block] = weighed.standard_errors

        self._in_blocks(work, len(cells), kernel.block_rows)
        return Explanation(self.features, values, base, errors, self.method)

    def score(self, rows: Any, labels: Any = None) -> Scores:
        """Predictions, losses and residuals, without attribution."""
        cells, target = self._read(rows, labels)
        margin = np.empty((len(cells), self._outputs))

        def work(block: slice) -> None:
            margin[block] = self.encode(cells.take(block))[1]

        structure = self.model.structure
        columns = len(cells.values) if structure is None else len(structure.sources)
        self._in_blocks(work, len(cells), block_rows(columns // 2), least=2048)
        return self.scores_at(margin, target)

    def attribute(self, rows: Any, labels: Any = None) -> Attribution:
        """Scores, plain SHAP values, SHAP loss values and their expected part, in one pass. Labels may be null."""
        cells, target = self._read(rows, labels)
        shape = (len(cells), len(self.features))
        margins, shap = np.empty((len(cells), self._outputs)), np.empty((*shape, self._outputs))
        values, expected, base = np.empty(shape), np.empty(shape), np.empty(len(cells))
        kernel, loss = self._kernel, self.loss

        def work(block: slice) -> None:
            encoded, sums, margin = self._forward(cells.take(block))
            prediction, missing = loss.prediction(margin), np.isnan(target[block, 0])
            filled = np.where(missing[:, None], prediction, target[block])
            derived = loss.canonical or missing.all()
            weighed = kernel.weigh(encoded, sums, [prediction] if derived else [prediction, filled], plain=True)
            assert weighed.shap is not None
            margins[block], shap[block], expected[block] = margin, weighed.shap, weighed.values[0]
            self._make_additive(expected[block], self._base(prediction), margin, prediction)
            if derived:
                values[block] = expected[block] - np.einsum("rfo,ro->rf", shap[block], loss.residual(margin, filled))
            else:
                values[block] = weighed.values[1]
            base[block] = self._base(filled)
            self._make_additive(values[block], base[block], margin, filled)
            values[block][missing] = base[block][missing] = np.nan

        self._in_blocks(work, len(cells), kernel.block_rows)
        return Attribution(self.scores_at(margins, target), shap, values, expected, base)

    @cached_property
    def _kernel(self) -> ExactKernel | SamplingKernel:
        place = {column: k for k, columns in enumerate(self.columns.values()) for column in columns}
        player_of_input = np.array([place[one.name] for one in self.model.inputs])
        structure = self.model.structure
        if structure is None or self._form is None:
            return SamplingKernel(
                lambda cells: self.encode(cells)[1], player_of_input, self.background, self.loss, self._seed
            )
        background = self.encode(self.background)[0]
        return ExactKernel(self._form, player_of_input[structure.sources], len(self.features), background, self.loss)

    def _classes(self, given: Sequence[object] | None) -> tuple[str, ...] | None:
        if self.objective.task == "regression":
            if given is not None:
                raise InputError("A regression has no classes; remove `classes`.")
            return None
        count, own = max(2, self._outputs), self.objective.classes
        classes = texts(given) if given is not None else own or texts(range(count))
        if len(set(classes)) != count or len(classes) != count:
            raise InputError(f"The model has {count} classes; list each once under `classes`, in the model's order.")
        if own and classes != own and set(classes) == set(own):
            raise InputError(f"The model orders its classes {', '.join(own)}; list them so, or remove `classes`.")
        return classes

    def cells(self, rows: Any) -> Cells:
        """Any frame, checked against the model's inputs."""
        return read_cells(rows, self.model.inputs, self.model.coded)

    def _read(self, rows: Any, labels: Any) -> tuple[Cells, Floats]:
        cells = self.cells(rows)
        return cells, self.targets(labels, len(cells))

    def targets(self, labels: Any, rows: int) -> Floats:
        """Labels as the loss reads them: (rows, outputs), NaN where there is none."""
        return read_targets(labels, rows, self.loss, self.classes, self._outputs)

    def encode(self, cells: Cells) -> tuple[Any, Floats]:
        """What the kernel reads of some rows, and their margins."""
        encoded, _, margin = self._forward(cells)
        return encoded, margin

    def _forward(self, cells: Cells) -> tuple[Any, Floats, Floats]:
        """The encoded rows, the sums inside the model, and the margins that are made of those."""
        structure = self.model.structure
        if structure is None or self._form is None:
            margin = native_margin(self.model, self.objective, cells)
            return cells, margin, margin
        encoded = np.ascontiguousarray(structure.encode(cells))
        sums = self._form.sums(encoded)
        return encoded, sums, self._form.finish(sums)

    def scores_at(self, margin: Floats, target: Floats) -> Scores:
        """The scores of any margins, against `targets`."""
        loss = self.loss
        return Scores(
            margin, loss.prediction(margin), loss.value(margin, target), loss.residual(margin, target),
            loss.residual_scale(margin),
        )  # fmt: skip

    def _make_additive(self, values: Floats, base: Floats, margin: Floats, target: Floats) -> None:
        """Check that the values add up to the loss, then spread what rounding left over them by size."""
        loss, sizes = self.loss.value(margin, target), np.abs(values)
        if not np.isfinite(loss).all():
            raise InputError("A row's loss is too large to be a number; correct its label or its features.")
        gap, total = loss - base - values.sum(axis=1), sizes.sum(axis=1)
        # Where the loss is all but 0, only the rounding of the margins is left.
        floor = 1e-3 if self.loss_name == "log_loss" else 1e-8 * (np.abs(target[:, 0]) + 1e-6 * target[:, 0] ** 2)
        wrong = ~(np.abs(gap) <= ADDITIVITY_TOLERANCE * (np.abs(loss) + np.abs(base) + total + floor))
        if wrong.any():
            raise MonitorError(
                f"The SHAP loss values of a row miss its loss of {loss[wrong][0]:.6g} by {gap[wrong][0]:.3g}, so none "
                "were kept. This is a fault of the monitor; please report it."
            )
        sizes *= np.divide(gap, total, out=np.zeros_like(gap), where=total > 0)[:, None]
        values += sizes

    def _in_blocks(self, work: Callable[[slice], None], rows: int, most: int, least: int = 128) -> None:
        """Plain threads, which unlike OpenMP's survive a fork. A row's result does not depend on its block.

        A block has up to `most` rows, and a thread is worth starting for `least`.
        """
        threads = min(self._threads if self.exact else 1, max(1, rows // least))
        if not rows:
            return
        count = -(-rows // (most * threads)) * threads
        size = min(most, -(-rows // (count * 64)) * 64)
        blocks = [slice(start, start + size) for start in range(0, rows, size)]
        if threads == 1:
            for block in blocks:
                work(block)
        else:
            with ThreadPoolExecutor(threads) as pool:
                list(pool.map(work, blocks))


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1

"""What is to be explained: some rows, and the model's prediction or loss on them."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from monitor.arrays import Floats, Ints
from monitor.attribution.explainer import LossExplainer
from monitor.config.section import suggestion
from monitor.errors import InputError
from monitor.explain.words import cells, loss_words
from monitor.models.cells import Cells, as_pandas
from monitor.models.inputs import category_text


class Case:
    """Rows to explain: with `labels` their loss, and without, their prediction on the scale on which it adds up.

    Several rows give their mean. Of many classes, `of_class` is explained, by default the one predicted.
    """

    def __init__(
        self, explainer: LossExplainer, rows: pd.DataFrame | pd.Series, labels: Any = None, *, of_class: object = None
    ) -> None:
        self._given = rows.to_frame().T.infer_objects() if isinstance(rows, pd.Series) else as_pandas(rows)
        self.explainer, self.columns = explainer, explainer.columns
        self.rows = checked(explainer, explainer.cells(self._given))
        if self.rows.empty:
            raise InputError("There are no rows to explain; give at least one.")
        self.index = self._given.index
        self.labels = labels if labels is None or np.ndim(labels) else [labels]
        self.targets = None if labels is None else explainer.targets(self.labels, len(self.rows))
        if self.targets is not None and np.isnan(self.targets).any():
            raise InputError("A row without a label has no loss; leave it out, or explain the prediction.")
        self.output_index = self._chosen_output(of_class)

    def _chosen_output(self, of_class: object) -> int:
        classes = list(self.explainer.classes or ())
        margin = self.explainer.score(self.rows).margin
        if of_class is None:
            return int(margin.mean(axis=0).argmax())
        if margin.shape[1] == 1 or self.targets is not None:
            raise InputError("A class can be chosen only for the prediction of a multiclass model; leave it out.")
        if (name := category_text(of_class)) not in classes:
            raise InputError(f"The model has no class {name!r}; {suggestion(name, classes)}")
        return classes.index(name)

    @cached_property
    def background(self) -> pd.DataFrame:
        return checked(self.explainer, self.explainer.background)

    @property
    def of(self) -> str:
        classes, link = self.explainer.classes, self.explainer.objective.link
        if self.targets is not None:
            return loss_words(self.explainer.loss_name)
        if classes is None:
            return "log of the prediction" if link == "log" else "prediction"
        many = self.explainer.background_margin.shape[1] > 1
        scale = "probability" if link == "identity" else "score" if many else "log-odds"
        return f"{scale} of class {classes[self.output_index if many else 1]}"

    @cached_property
    def output(self) -> float:
        return float(self.outcome(self.rows, np.arange(len(self.rows))).mean())

    def outcome(self, frame: pd.DataFrame, owners: Ints) -> Floats:
        """The explained quantity on made-up rows, each with the label of the case's row that `owners` names."""
        margin = self.explainer.score(frame).margin
        if self.targets is None:
            return margin[:, self.output_index]
        return self.explainer.loss.value(margin, self.targets[owners])

    def with_other_columns(self, frame: pd.DataFrame | None = None) -> pd.DataFrame:
        """A frame, by default the case's rows, checked but with the columns that the model does not read."""
        frame = self._given if frame is None else as_pandas(frame)
        inputs = checked(self.explainer, self.explainer.cells(frame))
        others = frame.loc[:, ~frame.columns.isin(inputs.columns)].reset_index(drop=True)
        return pd.concat([inputs, others], axis=1)

    def credit_fields(
        self, method: str, base: float, values: Floats, errors: Floats | None = None, names: Iterable[str] | None = None
    ) -> dict[str, Any]:
        """The arguments of a `Credit`."""
        names = list(names or self.columns)
        captions = {}
        if len(self.rows) == 1:
            row = self.with_other_columns().to_dict("records")[0]
            captions = {name: f"{name} = {cells(row, self.columns.get(name, [name]))}" for name in names}
        return {
            "method": method,
            "of": self.of,
            "base": float(base),
            "output": self.output,
            "values": dict(zip(names, (values + 0.0).tolist(), strict=True)),
            "standard_errors": None if errors is None else dict(zip(names, errors.tolist(), strict=True)),
            "_captions": captions,
        }


def checked(explainer: LossExplainer, rows: Cells) -> pd.DataFrame:
    """The model's inputs as a frame of floats and categories."""
    columns: dict[str, Any] = {}
    for place, (one, values) in enumerate(zip(explainer.model.inputs, rows.values, strict=True)):
        columns[one.name] = values
        if place in rows.levels:
            codes = np.nan_to_num(values, nan=-1).astype(int)
            columns[one.name] = pd.Categorical.from_codes(codes, pd.Index(rows.levels[place], dtype=object))
    return pd.DataFrame(columns)


def joined(frames: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """One under the other; categories stay categories, in sorted order."""
    categories = {column for frame in frames for column in frame.select_dtypes("category").columns}
    whole = pd.concat(frames, ignore_index=True)
    for column in categories:
        whole[column] = whole[column].astype(object).map(category_text, na_action="ignore").astype("category")
    return whole

"""The forms into which a model's inside is read, besides trees: a linear sum, and a composition of several parts."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from monitor.arrays import Floats, Ints
from monitor.models.ensemble import Ensemble
from monitor.models.lookups import LookupTrees
from monitor.models.stages import EXP, EXPIT, LOG_MEAN, LOG_SHARE, LOGIT, Affine, SideBySide, Stage, forward


@dataclass(frozen=True)
class Linear:
    """A margin that is a weighted sum of the encoded columns."""

    weights: Floats  # (outputs, columns)
    bias: Floats

    @property
    def width(self) -> int:
        return len(self.bias)

    def columns_read(self) -> Ints:
        return np.flatnonzero(self.weights.any(axis=0))

    def margin(self, encoded: Floats) -> Floats:
        margin: Floats = np.einsum("oc,cr->ro", self.weights, encoded) + self.bias
        return margin


class Part(NamedTuple):
    """Trees or a linear sum, and the lines of the encoded columns that it reads."""

    form: Ensemble | Linear | LookupTrees
    lines: slice


@dataclass(frozen=True)
class Composition:
    """The parts' margins are mixed into sums, which then pass through the stages of the head."""

    parts: tuple[Part, ...]
    mix: Affine
    head: tuple[Stage, ...] = ()
    has_network: bool = False

    @classmethod
    def of(cls, form: "Form", columns: int) -> "Composition":
        if isinstance(form, Composition):
            return form
        return cls((Part(form, slice(0, columns)),), Affine.of(np.eye(form.width)))

    @classmethod
    def side_by_side(cls, members: Sequence["Composition"], columns: Sequence[int]) -> Self:
        """All the members' outputs, one after another. Each member reads so many `columns` of its own."""
        from scipy.linalg import block_diag

        parts = tuple(
            Part(form, slice(start + lines.start, start + lines.stop))
            for member, start in zip(members, np.cumsum([0, *columns]).tolist(), strict=False)
            for form, lines in member.parts
        )
        mix = Affine(block_diag(*(m.mix.weights for m in members)), np.concatenate([m.mix.bias for m in members]))
        heads = tuple(member.head for member in members)
        head = heads[0]
        if len(members) > 1 and any(heads):
            head = (SideBySide(heads, tuple(len(member.mix.bias) for member in members)),)
        return cls(parts, mix, head, any(member.has_network for member in members))

    @property
    def width(self) -> int:
        with np.errstate(all="ignore"):
            return len(forward(self.head, self.mix.bias[:, None]))

    @property
    def has_lookups(self) -> bool:
        return any(isinstance(form, LookupTrees) for form, _ in self.parts)

    def then(self, *stages: Stage) -> Self:
        """Followed by more stages. Sums of sums are joined, and a link that undoes the last stage drops it."""
        mix, head = self.mix, self.head
        for stage in stages:
            if isinstance(stage, Affine) and not head:
                mix = Affine(stage.weights @ mix.weights, stage.weights @ mix.bias + stage.bias)
            elif head and any(head[-1] is a and stage is b for a, b in _UNDONE):
                head = head[:-1]
            elif not (isinstance(stage, Affine) and _is_identity(stage)):
                head = (*head, stage)
        return replace(self, mix=mix, head=head)

    def sums(self, encoded: Floats) -> Floats:
        """What the head gets: (rows, sums)."""
        return self.mix.forward(np.concatenate([form.margin(encoded[lines]).T for form, lines in self.parts])).T

    def finish(self, sums: Floats) -> Floats:
        return forward(self.head, sums.T).T

    def margin(self, encoded: Floats) -> Floats:
        return self.finish(self.sums(encoded))

    def bounds(self) -> tuple[float, float]:
        """No row's first sum is outside these."""
        forms = [form for form, _ in self.parts if isinstance(form, Ensemble) and form.width == 1]
        if len(forms) < len(self.parts):
            return -np.inf, np.inf
        ends = np.sort(self.mix.weights[0, :, None] * [form.bounds() for form in forms], axis=1)
        low, high = ends.sum(axis=0) + self.mix.bias[0]
        return float(low), float(high)


Form = Ensemble | Linear | Composition
_UNDONE = ((EXPIT, LOGIT), (EXP, LOG_MEAN), (EXP, LOG_SHARE))


def _is_identity(stage: Affine) -> bool:
    return np.array_equal(stage.weights, np.eye(len(stage.bias))) and not stage.bias.any()

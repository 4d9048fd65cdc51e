"""Joins the members of a wrapper into one model."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from monitor.arrays import Floats
from monitor.errors import InputError
from monitor.models.cells import Cells
from monitor.models.column_types import ColumnType
from monitor.models.forms import Composition, Linear
from monitor.models.inputs import Input
from monitor.models.model import REVISED, Model, Objective, Structure, without_gaps
from monitor.models.readers import black_box
from monitor.models.readers.estimators import input_names
from monitor.models.readers.recorded import original_names
from monitor.models.readers.wrappers import RECIPES, Member, Read, Recipe, UnreadableError
from monitor.models.stages import Affine


def read(native: Any, kind: str, read_part: Read, scores: bool, features: Sequence[str] | None) -> Model:
    black_box.objective_of(native)
    try:
        recipe = RECIPES[kind](native, scores, read_part)
        models = [
            read_part(member.native, scores=member.scores, features=features)
            for member in recipe.members
            if member.native is not None
        ]
    except (UnreadableError, InputError):  # a member that is refused alone may still serve inside
        return black_box.read(native, read_part, features)
    if not all(model.inputs for model in models):
        return black_box.read(native, read_part, features)
    names, named = [one.name for one in models[0].inputs], models[0].named
    if recipe.members[0].columns is not None:
        names, named = input_names(native)
    if len(models) < len(recipe.members):
        models.append(_unchanged(names))
    columns = [list(range(len(names)) if one.columns is None else one.columns) for one in recipe.members]
    inputs, types = _shared_inputs(original_names(native, names), models, columns)
    outside = black_box.with_inputs(native, inputs, named, types)
    coded = frozenset(own[k] for model, own in zip(models, columns, strict=True) for k in model.coded)

    def joined(outside: Model, models: Sequence[Model]) -> Model:
        structure = _structure(recipe, models, columns)
        reading = REVISED if structure else outside.reading
        return replace(outside, structure=structure, coded=coded, types={**types, **outside.types}, reading=reading)

    def learn(rows: Cells, from_log: bool) -> Model:
        learned = [
            model.learned(rows.chosen(own, model.inputs), from_log) for model, own in zip(models, columns, strict=True)
        ]
        return joined(outside.learned(rows, from_log), learned)

    sparse = all(model.sparse_is_missing for model in models)
    pending = any(model.learn for model in [outside, *models])
    may_open = all(model.structure or model.may_open for model in models)
    return replace(
        joined(outside, models), learn=learn if pending else None, may_open=may_open, sparse_is_missing=sparse
    )


def _unchanged(names: Sequence[str]) -> Model:
    """A member that answers with its columns."""
    inputs, count = tuple(Input(name, "number") for name in names), len(names)
    form = Linear(np.eye(count), np.zeros(count))
    structure = Structure(form, lambda cells: without_gaps(cells.values, inputs), np.arange(count))
    return Model(None, inputs, Objective("", "regression", "identity", None), lambda cells: cells.values.T, structure)


def _shared_inputs(
    names: Sequence[str], models: Sequence[Model], columns: Sequence[Sequence[int]]
) -> tuple[tuple[Input, ...], dict[int, ColumnType]]:
    """A column is a category if any member reads it so; the others can make numbers of its text."""
    readers: list[list[Input]] = [[] for _ in names]
    types: dict[int, ColumnType] = {}
    for model, own in zip(models, columns, strict=True):
        for k, one in enumerate(model.inputs):
            readers[own[k]].append(one)
            if k in model.types and (own[k] not in types or model.types[k].categorical):
                types[own[k]] = model.types[k]
    inputs = []
    for name, wanted in zip(names, readers, strict=True):
        kinds = {one.kind for one in wanted}
        kind: Any = next((kind for kind in ("category", "unknown") if kind in kinds), "number")
        known = tuple(dict.fromkeys(text for one in wanted for text in one.categories))
        inputs.append(Input(name, kind, known, any(one.verbatim for one in wanted)))
    return tuple(inputs), types


def _structure(recipe: Recipe, models: Sequence[Model], columns: Sequence[list[int]]) -> Structure | None:
    structures = [model.structure for model in models if model.structure]
    if len(structures) < len(models):
        return None
    answers = [_answer(*triple) for triple in zip(recipe.members, models, structures, strict=True)]
    form = Composition.side_by_side(answers, [len(structure.sources) for structure in structures])

    def encode(cells: Cells) -> Floats:
        triples = zip(models, structures, columns, strict=True)
        return np.concatenate([inside.encode(cells.chosen(own, model.inputs)) for model, inside, own in triples])

    sources = [np.array(own)[structure.sources] for own, structure in zip(columns, structures, strict=True)]
    return Structure(form.then(*recipe.stages), encode, np.concatenate(sources))


def _answer(member: Member, model: Model, structure: Structure) -> Composition:
    form = structure.composition
    if not member.scores:
        form = form.then(*model.to_prediction(form.width))
    if form.width == 2 == len(model.objective.classes or ()):
        form = form.then(Affine.of([0, 1]))
    return form.then(*member.after)

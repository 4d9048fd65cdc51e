"""LIME for text (Ribeiro, Singh and Guestrin 2016): a sparse linear fit to the model as words are removed."""

import unicodedata
from collections.abc import Callable
from itertools import groupby
from typing import Any

import numpy as np

from monitor.arrays import Floats
from monitor.config.section import suggestion
from monitor.errors import InputError
from monitor.explain.case import Case
from monitor.explain.lime import LimeFit, check_sizes
from monitor.explain.removal import chosen_output, removal_fit

MAX_WORDS = 2000  # distinct ones; the fit needs more neighbours than words
BATCH = 500


def text_lime(
    model: Any, text: str, *, of_class: object = None, features: int = 10, samples: int = 5000, seed: int = 0
) -> LimeFit:
    """Weights for at most `features` words. `model` is a function of a list of texts, or a pipeline that takes one."""
    if not isinstance(text, str):
        raise InputError(f"LIME for text explains one text, not a {type(text).__name__}.")
    return _fit(text, *chosen_output(model, [text], of_class), features, samples, seed)


def column_lime(
    case: Case, column: str | None = None, *, features: int = 10, samples: int = 5000, seed: int = 0
) -> LimeFit:
    """Weights for the words in one column of a row, whose other columns stay as they are."""
    if len(case.rows) != 1:
        raise InputError(f"LIME explains one row, not {len(case.rows)}; call it for each.")
    texts = {name: value for name, value in case.rows.iloc[0].items() if isinstance(value, str)}
    if column is None:
        wordy = [name for name, text in texts.items() if len(text.split()) > 1]
        if len(wordy) != 1:
            found = f"The columns {', '.join(wordy)} all hold" if wordy else "No column of this row holds"
            raise InputError(f"{found} several words; name the column to explain.")
        column = wordy[0]
    if column not in case.rows:
        raise InputError(f"The model reads no column {column!r}; {suggestion(column, list(case.rows))}")
    if column not in texts:
        raise InputError(f"This row has no text in {column!r}; name a column that holds words.")

    def outcome(batch: list[str]) -> Floats:
        owners = np.zeros(len(batch), int)
        frame = case.rows.iloc[owners].reset_index(drop=True)
        frame[column] = batch
        return case.outcome(frame, owners)

    return _fit(texts[column], case.of, outcome, features, samples, seed)


def _fit(text: str, of: str, outcome: Callable[[list[str]], Floats], features: int, samples: int, seed: int) -> LimeFit:
    check_sizes(features, samples)
    runs = [("".join(chars), is_word) for is_word, chars in groupby(text, _in_word)]
    words = list(dict.fromkeys(run for run, is_word in runs if is_word))
    if not 0 < len(words) <= MAX_WORDS:
        raise InputError(f"LIME takes a text of 1 to {MAX_WORDS:,} different words, not {len(words):,}.")
    rng = np.random.default_rng(seed)
    ranks = rng.permuted(np.tile(np.arange(len(words)), (samples, 1)), axis=1)
    kept = ranks >= rng.integers(1, len(words) + 1, (samples, 1))
    kept[0] = True
    # What stands between words reads an extra flag, which is always on.
    place = {word: k for k, word in enumerate(words)}
    places, pieces = [place.get(run, -1) for run, _ in runs], np.array([run for run, _ in runs], dtype=object)
    flags = np.column_stack([kept, np.ones(samples, bool)])
    outcomes = [
        outcome(["".join(pieces[row[places]]) for row in flags[start : start + BATCH]])
        for start in range(0, samples, BATCH)
    ]
    return LimeFit(method="LIME", of=of, **removal_fit(words, kept, np.concatenate(outcomes), features))


def _in_word(char: str) -> bool:
    # A pattern's \w leaves out combining marks, and so would cut Hindi or Thai words to pieces.
    return char == "_" or unicodedata.category(char)[0] in "LNM"

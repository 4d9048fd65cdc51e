"""SHAP loss values by brute force over coalitions of a model's own predictions. Shares no code with the kernels."""

from itertools import product
from math import comb

import numpy as np
import pandas as pd
from scipy.special import softmax, xlogy


def pair_values(margin_of, row, background, players):
    """Shapley values against each background row alone: (background, players, outputs)."""
    coalitions = list(product([False, True], repeat=len(players)))
    both = pd.concat([background, row], ignore_index=True)
    own, others = np.full(len(background), len(background)), np.arange(len(background))
    hybrids = {}
    for k, columns in enumerate(players):
        chosen = np.concatenate([own if coalition[k] else others for coalition in coalitions])
        hybrids |= {column: both[column].iloc[chosen].reset_index(drop=True) for column in columns}
    margins = np.asarray(margin_of(pd.DataFrame(hybrids)[list(background)]), dtype=float)
    worth = dict(zip(coalitions, margins.reshape(len(coalitions), len(background), -1), strict=True))
    values = [
        sum(
            (worth[(*coalition[:k], True, *coalition[k + 1 :])] - worth[coalition])
            / (len(players) * comb(len(players) - 1, sum(coalition)))
            for coalition in coalitions
            if not coalition[k]
        )
        for k in range(len(players))
    ]
    return np.stack(values, axis=1), worth[coalitions[-1]][0], worth[coalitions[0]]


def loss_values(margin_of, loss, row, label, background, players):
    """(SHAP loss values, base value, plain SHAP values) of one row. `loss` takes one row's margins and its label."""
    values, own, others = pair_values(margin_of, row, background, players)
    slopes = np.array([_slopes(loss, own, other, label) for other in others])
    base = np.mean([loss(other, label) for other in others])
    return np.einsum("bpo,bo->p", values, slopes) / len(background), base, values.mean(axis=0)


def _slopes(loss, own, other, label):
    if loss is softmax_loss:
        p, q = softmax(own), softmax(other)
        means = np.array(
            [a if np.isclose(a, b, 1e-7, 0) else (a - b) / np.log(a / b) for a, b in zip(p, q, strict=True)]
        )
        return means / means.sum() - np.eye(len(own))[label]
    slopes, k = np.zeros(len(own)), label if len(own) > 1 else 0
    if abs(own[k] - other[k]) > 1e-9:
        slopes[k] = (loss(own, label) - loss(other, label)) / (own[k] - other[k])
    elif loss is not probability_loss or (own[k] if len(own) > 1 or label else 1 - own[k]) > 1e-9:
        slopes[k] = (loss(own + 1e-7, label) - loss(own - 1e-7, label)) / 2e-7
    return slopes


def squared_error(margin, label):
    return (margin[0] - label) ** 2


def logistic_loss(margin, label):
    return np.logaddexp(0, -margin[0] if label else margin[0])


def softmax_loss(margin, label):
    return -np.log(softmax(margin)[label])


def probability_loss(margin, label):
    share = margin[label] if len(margin) > 1 else margin[0] if label else 1 - margin[0]
    return -np.log(max(share if share > 1e-13 else 0, np.finfo(float).eps))


def pinball(quantile, factor=1):
    return lambda margin, label: factor * max(quantile * (label - margin[0]), (quantile - 1) * (label - margin[0]))


def deviance(power, mean_of=np.exp):
    def loss(margin, y):
        mean, p = mean_of(margin[0]), power
        if p == 1:
            return 2 * (xlogy(y, y / mean) - y + mean)
        if p == 2:
            return 2 * (np.log(mean / y) + y / mean - 1)
        return 2 * (y ** (2 - p) / ((1 - p) * (2 - p)) - y * mean ** (1 - p) / (1 - p) + mean ** (2 - p) / (2 - p))

    return loss

"""Which faults a backtest tries, and on which features."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from monitor.backtest.fault import KINDS, Fault
from monitor.backtest.faults import faults_of
from monitor.backtest.label_faults import label_faults
from monitor.backtest.serving_faults import serving_faults, skews
from monitor.scoring.scored_days import ScoredDays
from monitor.stats.sums import ByFeature

DEFAULT_FEATURES = 10
FAULTS_A_FEATURE = 6  # by default, since each costs a replay


def choose_faults(scored: ScoredDays, features: Sequence[str], kinds: Sequence[str]) -> list[tuple[str, Fault]]:
    """Each fault with its feature, which is empty for one of the labels or of the whole service.

    Where neither features nor kinds are named, the kinds are dealt out among the most important features.
    """
    scorer, settings, ranked = scored.scorer, scored.settings, _most_important(scored)
    columns, tried, chosen = scorer.explainer.columns, Counter[str](), []
    for feature in dict.fromkeys(features or ranked):
        joined = [column for other in [each for each in ranked if each != feature][:2] for column in columns[other]]
        own = faults_of(
            columns[feature], scorer.baseline.sample, settings.task != "regression", settings.segments, joined
        )
        own = [each for each in [*own, *skews(scorer, own)] if each.kind in (kinds or KINDS)]
        if not (features or kinds):
            own = sorted(own, key=lambda each: tried[each.kind])[:FAULTS_A_FEATURE]
            tried.update(each.kind for each in own)
        chosen += [(feature, each) for each in sorted(own, key=lambda each: KINDS.index(each.kind))]
    wanted = kinds or (() if features else KINDS)
    of_labels = label_faults(scorer) if scorer.settings.columns.label else ()
    return chosen + [("", each) for each in [*serving_faults(scorer), *of_labels] if each.kind in wanted]


def _most_important(scored: ScoredDays) -> list[str]:
    """By the size of their SHAP values on the reference."""
    size = np.sum([sums.by_feature[ByFeature.SHAP_SQUARED] for sums in scored.reference_sums.values()], axis=0)
    names, known = scored.scorer.baseline.slicing.names, scored.scorer.explainer.columns
    return [names[k] for k in np.argsort(-size, kind="stable")[:DEFAULT_FEATURES] if size[k] > 0 and names[k] in known]

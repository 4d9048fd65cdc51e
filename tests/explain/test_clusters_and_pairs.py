import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression

from monitor import LossExplainer
from monitor.explain import Case, cluster_rows
from monitor.explain.comparison import BeforeAndAfter
from monitor.explain.pairs import pair_changes
from tests.support.games import messy_model, messy_rows


def before_and_after(broken):
    """The joint effect of flag and kind b has gone from the labels."""
    (before, labels), (after, later) = messy_rows(1500, seed=1), messy_rows(1500, seed=2)
    in_pair = ((after.flag == 1) & (after.kind == "b")).to_numpy()
    return before, labels, after, later - 3 * in_pair * broken, in_pair


def test_the_cluster_of_a_fault_is_described_in_words_that_are_true_of_it():
    explainer, model, _, _ = messy_model()
    before, labels, after, later, in_pair = before_and_after(broken=True)
    found = cluster_rows(Case(explainer, after, later), before, labels)
    worst = found.clusters[0]
    assert set(worst.description.split(", ")) == {"flag = 1", "kind = b"}
    assert worst.rows.tolist() == np.flatnonzero(in_pair).tolist()
    assert worst.share_of_rows == pytest.approx(in_pair.mean()) and worst.share_of_added_loss > 0.9
    assert str(worst).endswith(f": {in_pair.mean():.0%} of rows, {worst.share_of_added_loss:.0%} of the added loss")
    rise = np.mean((model.predict(after) - later) ** 2) - np.mean((model.predict(before) - labels) ** 2)
    assert sum(cluster.added_loss for cluster in found.clusters) == pytest.approx(rise)


def test_rows_that_were_always_hard_are_no_cluster():
    before, labels, after, later, _ = before_and_after(broken=False)
    # The model is always far off where the age is missing.
    found = cluster_rows(Case(messy_model()[0], after, later), before, labels)
    assert [cluster.description for cluster in found.clusters] == ["all rows"]


@pytest.mark.parametrize("broken", [True, False])
def test_a_fault_that_lives_in_a_pair_is_found_and_no_other(broken):
    explainer = messy_model()[0]
    before, labels, after, later, _ = before_and_after(broken)
    rows = BeforeAndAfter.of(explainer, [before, after], [pd.Series(labels), pd.Series(later)], [np.ones(1500)] * 2)
    changes = pair_changes(explainer, rows, ["kind", "flag", "size"])
    assert [set(pair[:2]) for pair in changes.risen()] == ([{"flag", "kind"}] if broken else [])
    assert changes.partner("flag") == "kind"


def test_no_kind_of_row_stands_out_where_all_are_harmed_alike():
    def world(rng):
        rows = pd.DataFrame(
            rng.random((1200, 6)) < [0.5, 0.15, 0.1, 0.2, 0.1, 0.3], columns=list("abcdef"), dtype=float
        )
        return rows, rows @ np.array([1, 2, 2, 1, 2, 1]) + rng.normal(size=len(rows))

    rows, labels = world(np.random.default_rng(0))
    explainer = LossExplainer(LinearRegression().fit(rows, labels), rows.head(100))
    for seed in range(1, 9):
        later, truth = world(np.random.default_rng(seed))
        found = cluster_rows(Case(explainer, later, truth + 0.6), rows, labels)
        assert [cluster.description for cluster in found.clusters] == ["all rows"]

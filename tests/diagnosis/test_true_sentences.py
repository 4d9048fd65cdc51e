"""Seeded random faults: whatever a page says, a GROUP BY over the raw rows agrees."""

import numpy as np
import pytest

from tests.diagnosis.claims import check_claims
from tests.diagnosis.scenarios import tampered
from tests.support.life import at_random, shop_life


def random_fault(kind, rng):
    """The column that it strikes, the new values, and the share of rows that get them."""
    share = rng.choice([1, rng.uniform(0.3, 0.8)])
    if kind == "missing":
        return rng.choice(["age", "unit_price"]), lambda rows: np.nan, share
    if kind == "stuck":
        value = rng.choice([-1.0, 0.0, 99.0])
        return "age", lambda rows: value, share
    if kind == "units":
        factor = rng.choice([100, 1000, 0.01])
        return "unit_price", lambda rows: rows.unit_price * factor, share
    if kind == "swap":
        other = rng.choice(["6", "20"])
        return "till", lambda rows: rows.till.replace({"13": other, other: "13"}), 1
    step, till = rng.choice([-1, 1]) * rng.uniform(4, 8), rng.choice(["6", "13", "20"])
    return "label", lambda rows: rows.label + step * (rows.till == till), 1


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("kind", ["missing", "stuck", "units", "swap", "shift"])
def test_each_claim_of_a_page_is_true_of_the_raw_rows(kind, seed):
    """The first seed's fault is still going on, the second's lies in one site, and the third's is over."""
    life, rng = shop_life(), np.random.default_rng([seed, *kind.encode()])
    column, values, share = random_fault(kind, rng)
    first, days = int(rng.integers(46, 60)), int(rng.integers(5, 9))
    today = first + days - 1 + 8 * (seed == 2)

    def spoil(rows):
        struck = at_random(rows, share, seed) & ((rows.site == "south") | (seed != 1))
        return rows.assign(**{column: rows[column].mask(struck, values(rows))})

    rows = tampered(life.frame(), spoil, first, first + days)
    [page] = life.pages(rows, today, first=first)
    assert page["kind"] == kind
    check_claims(life, rows, page, today)
    assert page["segment"] == ({"site": "south"} if seed == 1 else None)

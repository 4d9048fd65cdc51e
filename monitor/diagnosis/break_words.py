"""A break of the inputs in words: what its repair proves, and otherwise what can be seen."""

from dataclasses import replace

import numpy as np

from monitor.detection.sample import Sample
from monitor.diagnosis.base import place_words
from monitor.diagnosis.evidence import Evidence
from monitor.incidents.incident import Hypothesis
from monitor.incidents.repair import Repair
from monitor.incidents.selection import Condition
from monitor.incidents.sentence import WHEN
from monitor.repairs.past import Past
from monitor.wording import listed, number, percent

_MIDDLE = (0.05, 0.95)


def values_of(repair: Repair) -> tuple[str, ...]:
    """The logged values that a repair changes."""
    if repair.action in ("rename", "recode"):
        return repair.values[::2] if len(repair.columns) == 1 else ()
    return repair.values


def conditions_of(repair: Repair) -> tuple[Condition, ...]:
    """The rows that a repair concerns, as far as a condition names them."""
    if repair.missing:
        return (Condition(repair.columns[0], missing=True),)
    if repair.sound:
        above = float(np.nextafter(repair.sound[1], np.inf))
        return Condition(repair.columns[0], high=repair.sound[0]), Condition(repair.columns[0], low=above)
    if repair.action == "swap_values":
        return tuple(Condition(repair.columns[0], (value,)) for value in repair.values)
    return (Condition(repair.columns[0], values),) if (values := values_of(repair)) else ()


def with_figures(fault: Hypothesis, past: Past, rows: Sample, evidence: Evidence) -> Hypothesis:
    """With what its sentence says, measured on the fault's rows."""
    if not fault.repair:
        return fault
    figures, share, values = dict(fault.figures), fault.share, past.read(rows)
    if conditions := conditions_of(fault.repair):
        share = float(np.mean(np.any([rows.meet(each) for each in conditions], axis=0)))
    elif fault.repair.action == "rescale" and fault.repair.partial:
        share = float(evidence.repaired(fault, rows.thinned(evidence.parameters.scored_rows))[1].mean())
    if past.is_ordered and np.isfinite(values).any() and len(past.values):
        now, then = (np.quantile(each[np.isfinite(each)], _MIDDLE, method="nearest") for each in (values, past.values))
        figures |= {"low": now[0], "high": now[1], "low_before": then[0], "high_before": then[1]}
        figures["levels"] = len(np.unique(values[np.isfinite(values)]))
    any_of = fault.rows.any_of
    if (
        fault.repair.action == "swap_columns"
        and evidence.recent.traits.is_flag[past.codebook.position[past.columns[0]]]
    ):
        any_of = tuple(Condition(name, ("1",)) for name in fault.columns)
    figures = {name: float(value) for name, value in figures.items()}
    return replace(fault, share=share, figures=figures, rows=replace(fault.rows, any_of=any_of))


def clause(fault: Hypothesis, past: bool) -> str:
    who, repair, where = listed(fault.columns), fault.repair, place_words(fault)
    was, had = ("was", "had") if past else ("is", "has")
    share = "" if fault.share > 0.995 else f" in {percent(fault.share)} of rows"
    if not repair:
        return f"{who} {had} changed{where} {WHEN}"
    if fault.kind == "missing":
        return f"{who} {was} missing in {percent(fault.share)} of rows{where} {WHEN}"
    if fault.kind == "stuck":
        return f"{who} {was} stuck at {listed(_short(fault.values, fault))}{share}{where} {WHEN}"
    if fault.kind == "units":
        change = " ".join(
            [f"× {repair.factor:.4g}"] * (repair.factor != 1) + [f"{repair.offset:+.5g}"] * bool(repair.offset)
        )
        some = f" in about {percent(fault.share)} of rows" if repair.partial and fault.share <= 0.995 else ""
        return f"{who} {'was in other units' if past else 'has changed units'} ({change}){some}{where} {WHEN}"
    if fault.kind == "swap":
        which = f" values {listed(fault.values)}" if fault.values else ""
        if len(fault.columns) > 2:
            return f"{who} {'seemed' if past else 'seem'} to hold each other's values{where} {WHEN}"
        return f"{who}{which} {'looked' if past else 'look'} swapped{where} {WHEN}"
    if repair.action == "rename":
        new, old = zip(*repair.recoding.items(), strict=True)
        names = f"new {'names' if len(new) > 1 else 'name'} {listed(new)}"
        return f"{who} {'seemed' if past else 'seems'} to call {listed(old)} by the {names}{where} {WHEN}"
    if fault.kind == "new_category":
        return f"{who} {had} new values ({listed(fault.values)}){share}{where} {WHEN}"
    if fault.kind == "scrambled":
        return f"{who} {'looked' if past else 'looks'} scrambled{where} {WHEN} (its usual values, on other rows)"
    return f"{who} {'was' if past else 'has'} changed{where} {WHEN} ({_seen(fault, repair, past)})"


def _seen(fault: Hypothesis, repair: Repair, past: bool) -> str:
    """What the rows show of a break that has no name."""
    figures, are = fault.figures, "were" if past else "are"
    if repair.action == "recode":
        return f"{len(repair.recoding)} of its codes {'seemed' if past else 'seem'} to stand for others"
    if repair.values:
        return f"{percent(fault.share)} of its values {are} {listed(_short(repair.values, fault), 'or')}"
    if repair.sound:
        return (
            f"{percent(fault.share)} of its values {are} outside {number(repair.sound[0])} to {number(repair.sound[1])}"
        )
    if fault.witness == "recurring":
        return (
            f"{percent(fault.level)} of its values {are} those of the batch before, against {percent(fault.usual or 0)}"
        )
    if "low" in figures:
        reach = (figures["high_before"] - figures["low_before"]) / 10
        if max(abs(figures[end] - figures[f"{end}_before"]) for end in ("low", "high")) > reach:
            now, then = (_range(figures[f"low{when}"], figures[f"high{when}"]) for when in ("", "_before"))
            return f"nine in ten values were {then} before, and {'then' if past else 'are now'} {now}"
    if fault.witness in ("far", "outside", "unseen"):
        return f"{percent(fault.level)} of its values {are} ones that it did not have before"
    fits = "fitted" if past else "fit"
    return f"its values {fits} the {'labels' if fault.witness == 'labels' else 'other columns'} worse than before"


def _short(values: tuple[str, ...], fault: Hypothesis) -> list[str]:
    """A number's values with a few digits; whole numbers and codes as they are."""
    is_number = "low" in fault.figures
    return [f"{float(each):.5g}" if is_number and "." in each else each for each in values]


def _range(low: float, high: float) -> str:
    """With the digits that it takes to tell the ends apart, as for years or latitudes."""
    if 0 < high - low < abs(high) / 10:
        digits = max(0, 1 - int(np.floor(np.log10(high - low))))
        return f"{low:.{digits}f} to {high:.{digits}f}".replace("-", "−")
    return f"{number(low)} to {number(high)}"

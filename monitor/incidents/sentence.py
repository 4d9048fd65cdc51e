"""An incident in one plain sentence."""

from datetime import date

from monitor.incidents.incident import Harm, Hypothesis, Incident, State
from monitor.incidents.label_errors import how_bad
from monitor.wording import day_words, listed, percent

WITHDRAWN = "Withdrawn, as its days no longer show the harm: "
WHEN = "\ufff9"  # where a clause names its days; a character that is reserved for such marks
_PARTS_TOLD = 3
_LAG = 2  # days; a figure that ends earlier than this before the fault's newest day names its days
_REMEDIES = {
    "swap_values": "swapping them back",
    "swap_columns": "swapping them back",
    "rename": "restoring the old names",
    "recode": "restoring the old codes",
    "rescale": "converting back",
    "remap": "mapping it back onto its usual values",
}


def summary(incident: Incident) -> str:
    """What broke, where and when, and what that costs."""
    sentence, harm = event(incident), incident.harm
    if harm and harm.added_loss is not None and incident.lead.is_fault:
        sentence += _cost(harm.added_loss, harm, incident)
        if harm.fidelity is not None and incident.lead.origin in ("input", "serving", "model"):
            sentence += f" (by a surrogate of {int(100 * harm.fidelity)}% fidelity)"
    if incident.lead.origin == "model" and incident.is_open and incident.is_page:
        sentence += f"; roll back to version {listed(incident.lead.values[1:])}"
    return WITHDRAWN * (incident.state == State.WITHDRAWN) + sentence


def event(incident: Incident) -> str:
    """What broke, where and when."""
    sentence = "; ".join(_clause(part, incident) for part in incident.parts[:_PARTS_TOLD])
    if more := len(incident.parts[_PARTS_TOLD:]):
        sentence += f"; {more} more {'inputs' if more > 1 else 'input'} broke then"
    return sentence


def _clause(part: Hypothesis, incident: Incident) -> str:
    end = part.calm if part.ended else incident.recovered
    if end is None or end <= part.since:
        text, days = part.present_tense, f"since {_day(part.since)}"
    else:
        text, days = part.past_tense, _span(part.since, end - 1)
    if incident.started < part.since and part is incident.lead:
        earlier = "after an earlier spell from" if part.kind == "performance" else "first seen on"
        days += f" ({earlier} {_day(incident.started)})"
    if any(day > part.since for day in part.gaps):
        days += ", but not every day"
    if part.origin == "world" and part is not incident.lead:  # such a clause opens with our word, not a column's name
        text = text[:1].lower() + text[1:]
    return text.replace(WHEN, days)


def _cost(added_loss: float, harm: Harm, incident: Incident) -> str:
    added, repair = percent(added_loss, signed=True), incident.lead.repair
    partly = harm.first > incident.lead.since or harm.last < incident.lead.seen - _LAG
    days = f" {_span(harm.first, harm.last)}" if partly else ""
    if harm.refuted:
        return ": labels show little or no harm"
    is_over = bool(incident.recovered or incident.resolved)
    size = how_bad(harm.errors, is_over, names_rows=False) if harm.errors else ""  # the clause has named the rows
    if size and harm.errors and not harm.errors.label:  # no loss is known for the harm to be a share of
        return f": {size}{days} (the model has no labels to confirm it)"
    if not harm.confirmed:
        waiting = "; the labels so far are selective" if harm.selective_labels else ""
        loss = f"{added} loss{days}, not confirmed by labels"
        return (f": {size} ({loss})" if size else f": an estimated {loss}") + waiting
    cost = f": {size} ({added} loss{days})" if size else f": {added} loss{days}"
    if not repair or repair.action not in _REMEDIES or len(incident.parts) > 1 or harm.removed is None:
        return cost
    return f"{cost}; {_REMEDIES.get(repair.action, 'repairing it')} removes {harm.removed:.0%} of the added loss"


def _span(first: int, last: int) -> str:
    return f"on {_day(first)}" if first == last else f"from {_day(first)} to {_day(last)}"


def _day(ordinal: int) -> str:
    return day_words(date.fromordinal(ordinal))

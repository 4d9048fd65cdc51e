"""An incident in one plain sentence."""

from datetime import date

from monitor.incidents.incident import Incident, Repair
from monitor.stats.slice_index import Slicing

_NAMED = 3
_MAX_LENGTH = 60  # of one name or value
_MONTHS = "January February March April May June July August September October November December"


def summary(incident: Incident, slicing: Slicing) -> str:
    sentence = _what_happened(incident, slicing)
    if incident.added_loss is not None:
        sentence += f": +{_percent(incident.added_loss)} loss"
    if incident.repair and incident.repaired_share:
        sentence += f"; {_remedy(incident.repair)} removes {incident.repaired_share:.0%} of the added loss"
    elif incident.repair and incident.is_page and incident.repaired_share is None:
        sentence += f"; {_remedy(incident.repair)} lowers the loss"
    return sentence


def _what_happened(incident: Incident, slicing: Slicing) -> str:
    names = [slicing.names[feature] for feature in incident.features]
    who, values, many = _listed(names), _listed(incident.values), len(names) > 1
    has, is_ = ("have", "are") if many else ("has", "is")
    since = f"since {_day(incident.started)}"
    match incident.kind:
        case "swap" | "exchanged":
            return f"{who} values {values} look swapped {since}" if values else f"{who} look swapped {since}"
        case "stuck" if many or not values:
            return f"{who} {is_} stuck or otherwise broken {since}"
        case "stuck":
            rows = "" if incident.size > 0.99 else f" in {_percent(incident.size)} of rows"
            return f"{who} is stuck at {values}{rows} {since}"
        case "missing":
            return f"{who} {is_} missing in {_percent(incident.size)} of rows {since}"
        case "units":
            return f"{who} {has} changed units{_conversion(incident.repair)} {since}"
        case "new_category" if incident.repair:
            new, old = zip(*incident.repair.old_names.items(), strict=True)
            seems, name = "seem" if many else "seems", "names" if len(new) > 1 else "name"
            return f"{who} {seems} to call {_listed(old)} by the new {name} {_listed(new)} {since}"
        case "new_category" if slicing.features[incident.features[0]].kind == "bins":
            return f"{who} {is_} outside the reference's range in {_percent(incident.size)} of rows {since}"
        case "new_category":
            which = f" ({values})" if values else ""
            return f"{who} {has} new values{which} in {_percent(incident.size)} of rows {since}"
        case "shift" | "drift" if incident.slices:
            course = "have been drifting" if incident.kind == "drift" else "have been"
            side = "above" if incident.size > 0 else "below"
            return f"Labels {course} {side} the predictions where {_place(incident, slicing)} {since}"
        case "shift" | "drift":
            moved = "drifted" if incident.kind == "drift" else "shifted"
            return f"The true effect of {who} has {moved} away from the model's {since}"
        case "model_wide":
            return f"The whole model is off {since}, with no one feature at fault"
        case "input_shift":
            return f"The values of {who} have moved {since}"
        case "volume":
            return f"Traffic is at {incident.size:.0%} of its usual volume {since}"
        case "prediction_mismatch":
            return (
                f"Logged predictions differ from the model's own in {_percent(incident.size)} of rows {since}: "
                "another model served those rows, or it got other features than were logged"
            )


def _place(incident: Incident, slicing: Slicing) -> str:
    feature = incident.features[0]
    described, positions = slicing.features[feature], sorted(incident.slices - slicing.starts[feature])
    whole_run = len(positions) == positions[-1] - positions[0] + 1 and positions[-1] + 1 < len(described.points)
    if described.kind == "bins" and whole_run:
        low, high = described.points[positions[0]], described.points[positions[-1] + 1]
        return f"{_listed([described.name])} is {low:.6g} to {high:.6g}"
    return f"{_listed([described.name])} is {_listed([slicing.labels[each] for each in incident.slices], 'or')}"


def _conversion(repair: Repair | None) -> str:
    if repair is None:
        return ""
    parts = [f"× {repair.factor:.4g}"] * (repair.factor != 1) + [f"{repair.offset:+.5g}"] * (repair.offset != 0)
    return f" ({' '.join(parts)})"


def _remedy(repair: Repair) -> str:
    if repair.action == "rename":
        return f"renaming {'them' if len(repair.old_names) > 1 else 'it'} back"
    return "converting back" if repair.action == "rescale" else "swapping them back"


def _listed(words: list[str] | tuple[str, ...], joint: str = "and") -> str:
    short = [word if len(word) <= _MAX_LENGTH else word[: _MAX_LENGTH - 1] + "…" for word in words]
    if len(short) > _NAMED + 1:
        short = [*short[:_NAMED], f"{len(short) - _NAMED} more"]
    return f"{', '.join(short[:-1])} {joint} {short[-1]}" if len(short) > 1 else "".join(short)


def _percent(share: float) -> str:
    return f"{share:.1%}" if share < 0.0095 else f"{share:,.0%}"


def _day(ordinal: int) -> str:
    day = date.fromordinal(ordinal)
    return f"{day.day} {_MONTHS.split()[day.month - 1]} {day.year}"

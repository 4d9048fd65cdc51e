"""A fault's harm in the label's own units, and the words for it that a page and the report share."""

from dataclasses import dataclass
from typing import Literal

from monitor.wording import apart, listed, percent, rough

NEARLY_ALL = 0.95  # of the rows


@dataclass(frozen=True)
class Bias:
    """Rows whose predictions err in one direction."""

    where: str  # names one side of a swap; empty for all struck rows
    prediction: float
    truth: float  # the mean label or, in an estimate, the mean right prediction


@dataclass(frozen=True)
class LabelErrors:
    """Means over the rows that a fault struck.

    `measure` says what `served`, `repaired` and `usual` are: the absolute error, the share of wrong decisions, or the
    chance that was given to what happened (of two classes, to the positive one where it happened). In an estimate,
    `served` is instead how far the predictions lie from the right ones, or the share of decisions that differ.
    """

    measure: Literal["distance", "wrong", "chance"]
    label: str  # the column
    is_estimate: bool
    rows: int  # behind these means
    share: float  # of all rows, that are struck
    served: float
    repaired: float | None = None  # the same rows, put right
    usual: float | None = None  # like rows before the fault
    where: str = ""  # such as "where site is south", if that names just the struck rows
    positive: str | None = None  # of two classes
    biases: tuple[Bias, ...] = ()
    examples: tuple[float, ...] = ()  # the right predictions of the harm's example rows; of many classes, the class


def how_bad(errors: LabelErrors, past: bool, names_rows: bool = True) -> str:
    """Such as "predictions of minutes are 29 too high, against a usual error of 17"; empty if these show no rise."""
    share = "" if errors.share >= NEARLY_ALL else f" in {percent(errors.share)} of rows"
    place = f" {errors.where}" if names_rows and errors.where else share
    if errors.measure == "distance":
        return _of_numbers(errors, "were" if past else "are", place)
    return _of_classes(errors, past, place)


def of_label(label: str) -> str:
    """Such as " of minutes"; empty where the column's name says nothing."""
    return "" if label.lower() in ("", "label", "target", "y") else f" of {listed([label])}"


def _of_numbers(errors: LabelErrors, are: str, place: str) -> str:
    subject, guessed = f"predictions{of_label(errors.label)} {are}", "an estimated " * errors.is_estimate
    usually = "" if errors.usual is None else f", against a usual error of {rough(errors.usual)}"
    if errors.biases:
        gaps = [(each.prediction - each.truth, _place(each, place)) for each in errors.biases]
        sizes = (f"{rough(abs(gap))} too {'high' if gap > 0 else 'low'}{where}" for gap, where in gaps)
        return f"{subject} {guessed}{' and '.join(sizes)}{usually}"
    if errors.is_estimate:
        return f"{subject} moved up or down by {guessed}{rough(errors.served)}{place}{usually}"
    if not (found := _against(errors, 1)):
        return ""
    served, other, when = found
    return f"{subject} off by {served}{place}, against {other} {when}"


def _of_classes(errors: LabelErrors, past: bool, place: str) -> str:
    is_, are = ("was", "were") if past else ("is", "are")
    event, predictions = _event(errors), f"predictions{of_label(errors.label)}"
    if errors.biases:
        truth = "should be an estimated" if errors.is_estimate else f"{'came' if past else 'comes'} true in"
        chances = (
            f"{percent(each.prediction)}{_place(each, place)}, but it {truth} {percent(each.truth)}"
            for each in errors.biases
        )
        return f"the predicted chance of {event} {is_} {', and '.join(chances)}"
    if errors.is_estimate and errors.measure == "chance":
        return (
            f"the chance of {event} {is_} moved up or down by an estimated {rough(100 * errors.served)} points{place}"
        )
    among = place.replace(" in ", " among ", 1) if place.endswith("% of rows") else place
    if errors.is_estimate:
        usually = "" if errors.usual is None else f", against {percent(errors.usual)} that are usually wrong"
        return f"an estimated {percent(errors.served)} of {predictions}{among} {are} flipped{usually}"
    if not (found := _against(errors, 1 if errors.measure == "wrong" else -1)):
        return ""
    served, other, when = found
    if errors.measure == "wrong":
        return f"{served} of {predictions}{among} {are} wrong, against {other} {when}"
    given = f"the chance given to {event} where it came true" if errors.positive else "the chance of the true class"
    return f"{given} {is_} {served}{place}, against {other} {when}"


def _against(errors: LabelErrors, worse: int) -> tuple[str, str, str] | None:
    """The served figure, a better one, and what that one is. `worse` is the sign of a change for the worse."""
    for other, when in ((errors.usual, "usually"), (errors.repaired, "without the fault")):
        if other is not None and worse * (errors.served - other) > 0.01 * abs(other):
            return *apart(errors.served, other, shares=errors.measure != "distance"), when
    return None


def _event(errors: LabelErrors) -> str:
    """A class such as 1 or True says nothing without the label's name."""
    name = listed([errors.positive or "the likeliest class"])
    return f"{listed([errors.label or 'label'])} = {name}" if name.lower() in ("1", "true", "yes") else name


def _place(bias: Bias, otherwise: str) -> str:
    return f" where {bias.where}" if bias.where else otherwise

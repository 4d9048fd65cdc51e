"""The tuned numbers that detection and diagnosis share, each with its reason."""

from dataclasses import dataclass, replace
from typing import Self

_SPANS = ("scan_days", "row_days", "compared_days", "settling_days", "relapse_days")


@dataclass(frozen=True)
class Parameters:
    """The first two come from the config. A `z` is in standard errors, and an `evidence` is a log-likelihood ratio."""

    false_pages_per_year: float = 0.25
    min_added_loss: float = 0.002
    pace: int = 1  # days from one batch to the next

    # Memory. These bound the cost of a night.
    scan_days: int = 120  # the oldest onset that the residual scan tries
    row_days: int = 63  # of sampled rows: five weeks of readings, each against the weeks before it
    compared_days: int = 28  # on each side of an onset; four of each weekday
    scored_rows: int = 6000  # in one comparison; enough to measure a harm of 1%

    # Alarms.
    day_bound: float = 3.5  # the z that one day can add to a residual series, so that two stormy days do not page
    one_day_z: float = 6.0  # for one batch of inputs, in units of the series' own past surprises
    input_z: float = 5.5  # for several
    input_day_bound: float = 5.0  # what one of those can add
    record_z: float = 2.5  # what the second largest past surprise counts as, at most
    suspicion: float = 0.72  # of an alarm's limit: worth a look at the rows, where a sharper test decides
    wander_block: int = 14  # days whose means show how a level wanders: whole weeks, and longer than weather lasts
    wander_peers: int = 4  # how many blocks' worth of trust a series gives to what its peers show
    retraining_variance: float = 0.01  # of a row's: how far a new version may move a level that was near zero

    # Diagnoses.
    step_z: float = 6.0  # for a step in a mean; many columns and values are tried each day
    evidence: float = 14.0  # for a fault over its rivals: about the faults tried, times the days between false pages
    segment_z: float = 4.0  # between the rows inside and outside a segment
    segment_leak: float = 0.2  # of the fault's strength may show outside its segment
    loss_rise: float = 0.1  # of the rows' own loss before; a shift that adds less is not felt
    version_rise: float = 0.1  # of the earlier version's loss; retraining moves it by a few percent as a rule

    # Harm. The less is proved, the more it takes to wake somebody: these are multiples of `min_added_loss`.
    unnamed_floor: float = 5.0  # for serving, a version or the world; and for the estimate of a break that labels prove
    guessed_floor: float = 15.0  # for any other estimate, and for a break without an exact name
    confirm_z: float = 3.0
    absurd_loss: float = 25.0  # times the calibration's cap; a lone label beyond it is a typing error

    # Life cycle.
    near_onset: int = 3  # days between the onsets of two signs of one cause
    settling_days: int = 21  # for which a vague incident is diagnosed afresh
    calm_days: int = 4  # batches before recovery; longer than a long weekend
    relapse_days: int = 14  # a fault that is back this soon is the same incident, and then needs this many calm days
    recovery_evidence: float = 10.0
    left_over: float = 0.1  # of a fault's size; less than this counts as gone

    # Notices.
    lasting_days: int = 7  # batches; a shorter move of inputs or volume is a holiday
    moved_spread: float = 0.25  # standard deviations of the rows' ranks
    volume_factor: float = 1.5
    worse: float = 1.3  # times the reference's loss over four weeks opens a performance notice
    good_again: float = 1.12  # and this closes it; the gap keeps it from flapping

    def paced(self, pace: int) -> Self:
        """For traffic that comes every `pace` days. Each span then holds as many batches as it does of daily ones."""
        spans = {name: getattr(self, name) // self.pace * pace for name in (*_SPANS, "near_onset")}
        return replace(self, pace=pace, **spans)

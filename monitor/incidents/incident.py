"""An incident as the detector keeps it. Days are ordinals; columns and values go by name."""

from dataclasses import dataclass, field
from enum import StrEnum

from monitor.incidents.label_errors import LabelErrors
from monitor.incidents.origins import Origin
from monitor.incidents.outlook import Outlook
from monitor.incidents.repair import Repair
from monitor.incidents.selection import Selection

NOTICE_KINDS = ("input_shift", "volume", "performance")  # these never page
_EXACT_KINDS = ("units", "swap", "new_category")


class State(StrEnum):
    """Where an incident is in its life."""

    OPEN = "open"
    RESOLVED = "resolved"  # it ended, or no longer does harm
    WITHDRAWN = "withdrawn"  # its own days turned out not to show it


@dataclass(frozen=True)
class Hypothesis:
    """One account of what has happened to which rows, fitted again each day.

    Its diagnosis gives each row a signal, whose mean is `usual` on healthy rows and `level` under the fault.
    """

    diagnosis: str
    kind: str  # as users see it
    origin: Origin
    columns: tuple[str, ...]
    onset: int
    since: int  # the onset, or the day from which it has had its present size
    features: tuple[str, ...] = ()  # that the columns belong to
    values: tuple[str, ...] = ()
    rows: Selection = field(default_factory=Selection)
    repair: Repair | None = None
    vague: bool = False  # it describes a symptom, so a sharper hypothesis may take its place
    sure: bool = False  # nothing but a fault explains it, so it may page before labels show harm
    version: str | None = None  # that served before the onset, and so cannot have learned the fault
    witness: str = ""  # which signal, where its diagnosis has several
    marks: tuple[str, ...] = ()  # the values that this signal counts
    usual: float | None = None
    level: float = 0.0
    peak: float = 0.0  # the largest lasting excess of `level` over `usual`
    row_variance: float = 0.0
    day_variance: float = 0.0
    share: float = 1.0  # of the rows in its segment that it strikes
    fit: float = 0.0  # how much it explains, to choose among those of one diagnosis
    figures: dict[str, float] = field(default_factory=dict)  # whatever else its diagnosis keeps
    note: str = ""  # and a word, such as the name of a class
    outlook: Outlook | None = None  # of a model that has aged
    seen: int = 0  # the newest day on which it showed
    gaps: tuple[int, ...] = ()  # earlier days on which it did not
    calm: int | None = None  # the first of the newest days on which it does not show
    ended: bool = False
    present_tense: str = ""
    past_tense: str = ""

    @property
    def is_fault(self) -> bool:
        return self.kind not in NOTICE_KINDS

    @property
    def is_break(self) -> bool:
        """Whether it is a fault of the inputs."""
        return self.origin == "input" and self.is_fault

    @property
    def is_exact(self) -> bool:
        """Whether its repair gives back the very values that were lost."""
        return self.kind in _EXACT_KINDS and self.repair is not None and self.repair.action != "impute"

    def covers(self, day: int) -> bool:
        return self.onset <= day < (self.calm or day + 1) and day not in self.gaps


@dataclass(frozen=True)
class Harm:
    """What a fault adds to the mean loss of all rows from `first` to `last`, as a share of the reference's."""

    added_loss: float | None  # None where no loss can be had, as for predictions that were never served
    first: int
    last: int
    confirmed: bool = False  # labels have shown it
    refuted: bool = False  # labels have shown that it is too small to matter
    earned: bool = False  # it is worth a page
    measured_on: int = 0
    estimate: float | None = None  # made without the labels of those days
    removed: float | None = None  # the share of the rise in loss that the repair takes away
    selective_labels: bool = False  # early labels were left out, as they are no fair sample
    example_ids: tuple[str, ...] = ()
    fidelity: float | None = None  # of the surrogate that gave the right predictions
    errors: LabelErrors | None = None


@dataclass(frozen=True)
class Incident:
    """One cause. It may have several parts, such as the inputs that broke on one day."""

    parts: tuple[Hypothesis, ...]
    started: int
    noticed: int
    version: str  # that served most rows when it was noticed
    harm: Harm | None = None
    paged: int | None = None
    recovered: int | None = None
    resolved: int | None = None
    relapsed: bool = False
    state: State = State.OPEN
    accepted: bool = False  # a person has called it the new normal; it is followed, but shown as resolved
    id: int | None = None  # of its stored row
    due: int | None = None  # the day on which that row was resolved, if this run did not find it again

    @property
    def lead(self) -> Hypothesis:
        return self.parts[0]

    @property
    def is_open(self) -> bool:
        return self.state == State.OPEN

    @property
    def is_page(self) -> bool:
        return self.paged is not None

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(column for part in self.parts for column in part.columns))

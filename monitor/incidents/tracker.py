"""The life cycle: which incident a hypothesis belongs to, and when one is paged, resolved, reopened or withdrawn."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from monitor.incidents.incident import Harm, Hypothesis, Incident

_BESIDE_OPEN_PAGES = 0.05  # of their added loss; their effect is never removed exactly, so less may be their doing
_NEVER = 10**9


def same_cause(known: Hypothesis, found: Hypothesis) -> bool:
    """Whether two hypotheses name the same fault, whatever its days and size."""
    if known.diagnosis != found.diagnosis or set(known.columns) != set(found.columns):
        return False
    if known.figures.get("direction", 0) * found.figures.get("direction", 0) < 0:
        return False
    if not known.vague:
        return set(known.values) == set(found.values)
    named = [{value for each in one.rows.any_of for value in each.values} for one in (known, found)]
    return not all(named) or bool(named[0] & named[1])


class IncidentTracker:
    """All incidents that a run has held, in the order in which they were noticed. An index is an identity."""

    def __init__(self, incidents: Iterable[Incident], min_added_loss: float, near: int, relapse_days: int) -> None:
        self.incidents = list(incidents)
        self._min_added_loss, self._near, self._relapse_days = min_added_loss, near, relapse_days

    def open(self) -> list[int]:
        return [index for index, each in enumerate(self.incidents) if each.is_open]

    def change(self, index: int, **fields: object) -> None:
        self.incidents[index] = replace(self.incidents[index], **fields)  # type: ignore[arg-type]

    def review(self, index: int, parts: Sequence[Hypothesis], today: int) -> None:
        """Take the parts as fitted today. A fault that shows on none of its own days never was."""
        self.change(index, parts=tuple(parts))
        if all(part.ended for part in parts):
            recovered, known = max(part.calm or today for part in parts), self.incidents[index]
            withdrawn = known.is_page and recovered <= known.started
            self.change(index, recovered=recovered, resolved=today, withdrawn=withdrawn)

    def enter(self, found: Sequence[Hypothesis], unsettled: Iterable[int], today: int, version: str) -> None:
        """File today's new hypotheses. One of them may replace each `unsettled` incident that it accounts for."""
        replaceable, strangers = set(unsettled), []
        for hypothesis in found:
            if (index := self._match(hypothesis)) is None:
                strangers.append(hypothesis)
            else:
                self._renew(index, hypothesis, index in replaceable)
                replaceable.discard(index)
        for hypothesis in strangers:
            first_signs = [k for k in sorted(replaceable) if self._refines(self.incidents[k].lead, hypothesis)]
            first_signs.sort(key=lambda index: not self.incidents[index].is_page)
            for index in first_signs[1:]:  # further notices of the same thing
                if not self.incidents[index].is_page:
                    self.change(index, resolved=today)
            replaceable -= set(first_signs)
            if first_signs:
                self.change(first_signs[0], parts=(hypothesis,), started=hypothesis.onset, harm=None)
            elif (index := self._began_with(hypothesis)) is not None:
                self._join(index, hypothesis)
            else:
                self.incidents.append(Incident((hypothesis,), hypothesis.onset, today, version))

    def weigh(self, index: int, harm: Harm, today: int) -> None:
        """Page for harm that labels show, or that a sure fault must do; withdraw a page that they refute."""
        self.change(index, harm=harm)
        known = self.incidents[index]
        if known.is_page:
            if harm.refuted:
                self.change(index, resolved=today, withdrawn=True)
            return
        others = [self.incidents[other] for other in self.open()] if known.lead.vague else []
        beside = sum(each.harm.added_loss for each in others if each.is_page and each.harm)
        believed = harm.confirmed or (any(part.sure for part in known.parts) and not harm.refuted)
        least = max(self._min_added_loss, _BESIDE_OPEN_PAGES * beside)
        if known.lead.role != "notice" and believed and harm.added_loss >= least:
            self.change(index, paged=today)

    def find(self, stored: Incident, taken: set[int]) -> int | None:
        """The incident that is a stored one as this run sees it: the same columns on overlapping days."""

        def likeness(index: int) -> tuple[bool, bool, bool]:
            known = self.incidents[index]
            same = any(same_cause(mine, theirs) for mine in known.parts for theirs in stored.parts)
            refined = self._refines(known.lead, stored.lead) or self._refines(stored.lead, known.lead)
            overlap = max(known.started, stored.started) <= min(known.resolved or _NEVER, stored.resolved or _NEVER)
            return overlap and (same or refined), same, known.noticed == stored.noticed

        free = [k for k, each in enumerate(self.incidents) if k not in taken and each.id in (None, stored.id)]
        own = [index for index in free if stored.id is not None and self.incidents[index].id == stored.id]
        best = max(own or free, key=likeness, default=None)
        return best if best is not None and (own or likeness(best)[0]) else None

    def adopt(self, stored: Incident) -> None:
        """Follow a page that people have seen, so that it ends on evidence alone, whether or not this run found it."""
        if (index := self.find(stored, set())) is None:
            parts = tuple(replace(part, calm=None, ended=False) for part in stored.parts)
            self.incidents.append(
                replace(stored, parts=parts, recovered=None, resolved=None, withdrawn=False, due=stored.resolved)
            )
        else:
            self.change(index, id=stored.id, paged=stored.paged, accepted=stored.accepted, version=stored.version)

    def _match(self, found: Hypothesis) -> int | None:
        for index, known in reversed(list(enumerate(self.incidents))):
            recent = known.resolved is None or (
                found.onset - known.resolved <= self._relapse_days and not known.accepted
            )
            if recent and any(same_cause(part, found) for part in known.parts):
                return index
        return None

    def _renew(self, index: int, found: Hypothesis, unsettled: bool) -> None:
        known = self.incidents[index]
        at = next(k for k, part in enumerate(known.parts) if same_cause(part, found))
        old, parts = known.parts[at], (*known.parts[:at], found, *known.parts[at + 1 :])
        if not known.is_open or old.ended:
            if found.onset >= (old.calm or known.resolved or 0):  # else it is the spell that has just been closed
                again = {"recovered": None, "resolved": None, "withdrawn": False, "relapsed": True, "due": None}
                self.change(index, parts=parts, paged=None if known.withdrawn else known.paged, **again)
        elif unsettled and (found.rows, found.kind, found.repair) != (old.rows, old.kind, old.repair):
            self.change(index, parts=parts, started=known.started if known.relapsed else found.onset)

    def _join(self, index: int, found: Hypothesis) -> None:
        """A page keeps its first part. Until then, what is sure comes before what is only suspected."""
        known = self.incidents[index]
        leads = found.sure and not known.is_page and not known.lead.sure
        self.change(index, parts=(found, *known.parts) if leads else (*known.parts, found))

    def _refines(self, known: Hypothesis, found: Hypothesis) -> bool:
        if not known.vague or found.role == "notice":
            return False
        shared = bool(set(known.columns) & set(found.columns))
        near = abs(known.onset - found.onset) <= self._near or "drift" in (known.kind, found.kind)
        return near and (shared or known.role == "change")

    def _began_with(self, found: Hypothesis) -> int | None:
        leads = {index: self.incidents[index].lead for index in self.open() if not self.incidents[index].accepted}
        return next((index for index, lead in leads.items() if self._is_part(lead, found)), None)

    def _is_part(self, lead: Hypothesis, found: Hypothesis) -> bool:
        """Inputs that break on one day have lost one source, and a new slope moves both ends of a number's range."""
        if found.role == "break":
            return lead.role == "break" and abs(lead.onset - found.onset) <= 1
        ends = {(each.low is None, each.high is None) for one in (lead, found) for each in one.rows.any_of}
        opposite = lead.figures.get("direction", 0) * found.figures.get("direction", 0) < 0
        together = abs(lead.onset - found.onset) <= self._relapse_days or "drift" in (lead.kind, found.kind)
        return lead.columns == found.columns and ends == {(True, False), (False, True)} and opposite and together

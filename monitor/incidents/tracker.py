"""The life cycle: which incident a hypothesis belongs to, and when one is paged, resolved, reopened or withdrawn."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from monitor.incidents.incident import Harm, Hypothesis, Incident, State

_NEVER = 10**9
_SHORT = 2  # days


def same_cause(known: Hypothesis, found: Hypothesis) -> bool:
    """Whether two hypotheses name the same fault, whatever its days and size."""
    if known.diagnosis != found.diagnosis:
        return False
    if known.origin in ("serving", "label"):
        return known.witness == found.witness
    if known.origin == "model":
        return known.values == found.values
    if set(known.columns) != set(found.columns):
        return False
    if known.is_break:
        alike = known.kind == found.kind and (known.kind == "new_category" or set(known.values) == set(found.values))
        # The return of a break that was too short to be named may show what it is.
        is_back = (
            known.kind in ("changed", "stuck", "scrambled")
            and known.calm is not None
            and known.calm - known.onset <= _SHORT
        )
        return alike or is_back or known.onset == found.onset
    if known.figures.get("direction", 0) * found.figures.get("direction", 0) < 0:
        return False
    named = [{value for each in one.rows.any_of for value in each.values} for one in (known, found)]
    return not all(named) or bool(named[0] & named[1])


class IncidentTracker:
    """All incidents that a run has held, in the order in which they were noticed. An index is an identity."""

    def __init__(self, incidents: Iterable[Incident], near: int, relapse_days: int) -> None:
        self.incidents, self.near, self.relapse_days = list(incidents), near, relapse_days

    def open(self) -> list[int]:
        return [index for index, each in enumerate(self.incidents) if each.is_open]

    def change(self, index: int, **fields: object) -> None:
        self.incidents[index] = replace(self.incidents[index], **fields)  # type: ignore[arg-type]

    def close(self, index: int, today: int, state: State = State.RESOLVED) -> None:
        self.change(index, resolved=today, state=state)

    def review(self, index: int, parts: Sequence[Hypothesis], today: int) -> None:
        """Take the parts as fitted today. A fault that shows on none of its own days never was."""
        self.change(index, parts=tuple(parts))
        if all(part.ended for part in parts):
            recovered, known = max(part.calm or today for part in parts), self.incidents[index]
            self.change(index, recovered=recovered)
            self.close(
                index, today, State.WITHDRAWN if known.is_page and recovered <= known.started else State.RESOLVED
            )

    def enter(self, found: Sequence[Hypothesis], unsettled: Iterable[int], today: int, version: str) -> None:
        """File today's new hypotheses. One of them may replace each `unsettled` incident that it accounts for."""
        replaceable, strangers = set(unsettled), []
        for hypothesis in found:
            if (index := self._match(hypothesis)) is None:
                strangers.append(hypothesis)
            else:
                self._renew(index, hypothesis, index in replaceable)
                replaceable.discard(index)
        # A shift that has stopped showing in the rows first blamed may show in the right ones.
        replaceable |= {k for k in self.open() if (lead := self.incidents[k].lead).origin == "world" and lead.calm}
        for hypothesis in strangers:
            first_signs = [k for k in sorted(replaceable) if self._refines(self.incidents[k], hypothesis)]
            first_signs.sort(key=lambda index: not self.incidents[index].is_page)
            for index in first_signs[1:]:  # further notices of the same thing
                if not self.incidents[index].is_page:
                    self.close(index, today)
            replaceable -= set(first_signs)
            if first_signs:
                self.change(first_signs[0], parts=(hypothesis,), started=hypothesis.onset, harm=None)
            elif (index := self._began_with(hypothesis, today)) is not None:
                self._join(index, hypothesis)
            else:
                self.incidents.append(Incident((hypothesis,), hypothesis.onset, today, version))

    def weigh(self, index: int, harm: Harm, today: int) -> None:
        """Page for harm that earns it. A page without any is withdrawn if it never had any, and else resolved."""
        known = self.incidents[index]
        if known.is_page and harm.refuted and harm.first > known.started:
            self.close(index, today)  # with the figure of the days on which it did harm
            return
        self.change(index, harm=harm)
        if known.is_page and harm.refuted:
            self.close(index, today, State.WITHDRAWN)
        elif harm.earned and not known.is_page:
            self.change(index, paged=today)

    def find(self, stored: Incident, taken: set[int]) -> int | None:
        """The incident that is a stored one as this run sees it: the same columns on overlapping days."""

        def likeness(index: int) -> tuple[bool, bool, bool]:
            known = self.incidents[index]
            same = any(same_cause(mine, theirs) for mine in known.parts for theirs in stored.parts)
            # A break is named anew while it is young, and late labels may date it otherwise.
            same |= (
                known.lead.is_break
                and stored.lead.is_break
                and abs(known.started - stored.started) <= self.near
                and bool(set(known.columns) & set(stored.columns))
            )
            refined = self._refines(known, stored.lead) or self._refines(stored, known.lead)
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
                replace(stored, parts=parts, recovered=None, resolved=None, state=State.OPEN, due=stored.resolved)
            )
        else:
            self.change(index, id=stored.id, paged=stored.paged, accepted=stored.accepted, version=stored.version)

    def _match(self, found: Hypothesis) -> int | None:
        for index, known in reversed(list(enumerate(self.incidents))):
            recent = known.resolved is None or (
                found.onset - known.resolved <= self.relapse_days and not known.accepted
            )
            if recent and any(same_cause(part, found) for part in known.parts):
                return index
        return None

    def _renew(self, index: int, found: Hypothesis, unsettled: bool) -> None:
        known = self.incidents[index]
        at = next(k for k, part in enumerate(known.parts) if same_cause(part, found))
        old, ended = known.parts[at], known.parts[at].calm or known.resolved or 0
        was_over = not known.is_open or old.ended or (old.is_break and old.calm is not None)
        is_back = was_over and found.onset >= ended  # else it is the spell just closed
        if is_back and found.origin != "world" and known.state != State.WITHDRAWN:
            # Its earlier days stay its own. A swap was there between them too, on days without its values.
            paused = range(ended, found.onset) if old.kind != "changed" or found.kind != "swap" else ()
            since, gaps = found.since if paused else old.since, (*old.gaps, *paused, *found.gaps)
            found = replace(found, onset=old.onset, since=since, gaps=gaps)
        parts = (*known.parts[:at], found, *known.parts[at + 1 :])
        if is_back:
            again = {"recovered": None, "resolved": None, "state": State.OPEN, "relapsed": True, "due": None}
            self.change(index, parts=parts, paged=None if known.state == State.WITHDRAWN else known.paged, **again)
        elif known.is_open and unsettled and (found.rows, found.kind) != (old.rows, old.kind):
            self.change(index, parts=parts, started=known.started if known.relapsed else found.onset)

    def _join(self, index: int, found: Hypothesis) -> None:
        """A page keeps its first part. Until then, what is sure comes before what is only suspected."""
        known = self.incidents[index]
        leads = found.sure and not known.is_page and not known.lead.sure
        self.change(index, parts=(found, *known.parts) if leads else (*known.parts, found))

    def _refines(self, known: Incident, found: Hypothesis) -> bool:
        """Whether a vague incident was a first sign of a fault. What began after it was noticed is news."""
        lead = known.lead
        if not lead.vague or not found.is_fault or found.onset > known.noticed:
            return False
        if set(lead.columns) & set(found.columns):
            return abs(lead.onset - found.onset) <= self.near or "drift" in (lead.kind, found.kind)
        if lead.origin == found.origin == "world" and "drift" in (lead.kind, found.kind):
            return True
        return lead.origin == "world" and lead.kind != "drift" and abs(lead.onset - found.onset) <= self.near

    def _began_with(self, found: Hypothesis, today: int) -> int | None:
        able = (index for index in self.open() if not self.incidents[index].accepted)
        return next((index for index in able if self._is_part(self.incidents[index], found, today)), None)

    def _is_part(self, known: Incident, found: Hypothesis, today: int) -> bool:
        """Inputs that break on one day have lost one source, and a new slope moves both ends of a number's range."""
        lead = known.lead
        if found.is_break or lead.is_break:
            # Until somebody has been told, a day's error in dating is no reason for two pages.
            together = abs(lead.onset - found.onset) <= (
                known.noticed == today and lead.rows.within == found.rows.within
            )
            return found.is_break and lead.is_break and together and lead.vague == found.vague
        ends = {(each.low is None, each.high is None) for one in (lead, found) for each in one.rows.any_of}
        opposite = lead.figures.get("direction", 0) * found.figures.get("direction", 0) < 0
        together = abs(lead.onset - found.onset) <= self.relapse_days or "drift" in (lead.kind, found.kind)
        return lead.columns == found.columns and ends == {(True, False), (False, True)} and opposite and together

"""Takes one baseline's days in order and keeps its incidents. Nothing here knows of a later day."""

from collections.abc import Mapping, Sequence
from datetime import date
from typing import Any

import numpy as np
from pydantic import TypeAdapter

from monitor.arrays import Flags, Floats
from monitor.detection.dating import onset, recovery
from monitor.detection.harm_series import Role
from monitor.detection.input_series import InputRole
from monitor.detection.normal import OUTLIER
from monitor.detection.scan import ALL_SHAPES, Echo, Finding, scan, threshold
from monitor.incidents import notices
from monitor.incidents.blame import blame, measure
from monitor.incidents.breaks import BreakFinder
from monitor.incidents.echoes import Echoes
from monitor.incidents.harm import CONFIRMATION_DAYS, could_harm, weigh_break
from monitor.incidents.incident import BREAKS, SHIFTS, Incident
from monitor.incidents.ledger import NEAR_ONSET, Ledger
from monitor.incidents.repairs import describe_rows
from monitor.incidents.scene import RECENT_DAYS, Policy, Scene
from monitor.incidents.swaps import LOOK_BACK, SwapFinder
from monitor.incidents.witness import Witness
from monitor.series.calibration import Calibration
from monitor.series.slicing import Slicing
from monitor.series.sums import Sums

_STATE = TypeAdapter(list[Incident])
_FALSE_NOTICES_PER_YEAR = 1.0
_SWAP_SEARCHES_PER_YEAR = 25.0  # on healthy days; a search reads rows
_STORM_DAYS = 3  # so many days, however wild, do not reach the limit
_SUSPECTS = 3
_FRESH_DAYS = 21
_SUDDEN_BOUND = 8.0  # odd values and volume are no matter of weather, so one day may raise their notice
_CALM_DAYS, _CALM_DAYS_AFTER_RELAPSE = 4, 14
_REFINING_DAYS = 60  # for this long an incident's onset, kind and size follow new evidence
_BESIDE_OPEN_PAGES = 0.05  # of their added loss; a smaller shift may be their doing
_RETRIALS = (3, 7, 14)  # days after a page on which its repair is tried again, with more rows


class Watch:
    """`state` is what `state()` gave after the last day that counts; `recall` the days up to it first."""

    def __init__(
        self,
        slicing: Slicing,
        calibration: Calibration,
        reference: Mapping[date, Sums],
        policy: Policy,
        witness: Witness,
        state: Any = (),
    ) -> None:
        by_ordinal = {day.toordinal(): sums for day, sums in reference.items()}
        self.scene = scene = Scene(slicing, calibration, by_ordinal, policy, witness)
        self.ledger = Ledger(_STATE.validate_python(list(state)))
        self._breaks, self._swaps, self._echoes = BreakFinder(scene), SwapFinder(scene), Echoes(scene)
        inputs = len(scene.inputs.role)
        self._notice_limit = float(threshold(np.array(_FALSE_NOTICES_PER_YEAR / inputs)))
        self._search_limit = float(threshold(np.array(_SWAP_SEARCHES_PER_YEAR / (inputs + len(scene.harm.role)))))
        self._harm_bounds = np.minimum(OUTLIER, scene.limits / np.sqrt(_STORM_DAYS + 0.25))
        self._input_bounds = np.full(inputs, OUTLIER)
        self._input_bounds[[*slicing.missing, *slicing.unseen, -1]] = _SUDDEN_BOUND

    def state(self) -> Any:
        return _STATE.dump_python(self.ledger.current(self.scene.today), mode="json")

    def recall(self, day: date, sums: Sums, final: bool) -> bool:
        """Take in a day without judging it. Returns whether its labels count."""
        judged = final and self.scene.has_its_labels(sums)
        self.scene.advance(day.toordinal(), sums, judged)
        return judged

    def step(self, day: date, sums: Sums, final: bool) -> Floats | None:
        """Judge the next day with rows. If its labels count, returns how near each feature is to a page (1: there)."""
        judged = self.recall(day, sums, final)
        self._resolve(judged)
        suspects = self._watch_inputs()
        if not judged:
            self._look_for_swap(suspects)
            return None
        self._reweigh()
        return self._watch_harm(suspects)

    def _resolve(self, judged: bool) -> None:
        scene = self.scene
        for incident in self.ledger.open():
            calm_days = _CALM_DAYS_AFTER_RELAPSE if incident.relapsed else _CALM_DAYS
            if incident.kind == "prediction_mismatch":
                recovered = notices.predictions_match_since(scene, incident)
            elif incident.kind == "swap":
                first = max(incident.spell_started, scene.today - RECENT_DAYS + 1)
                recovered = recovery(self._swaps.trial_of(incident).course(first), calm_days)
            elif judged or incident.kind not in SHIFTS:
                recovered = recovery(scene.course(incident).since(incident.spell_started), calm_days)
            else:
                continue
            if recovered is not None:
                incident.recovered, incident.resolved = recovered, scene.today

    def _watch_inputs(self) -> list[tuple[float, int, int]]:
        scene, ledger = self.scene, self.ledger
        window = scene.input_window.only_on(ledger.undisturbed(scene.input_window.days))
        finding = scan(window, bound=self._input_bounds).clearest(self._notice_limit)
        alarming = np.abs(finding.z) >= self._notice_limit
        ends = ledger.ends_by_feature(len(scene.slicing.names))
        for found in self._breaks.find(finding, alarming, ledger.broken_features(), ends):
            describe_rows(scene, ledger.enter(found))

        known = ledger.open(*BREAKS, "swap")
        unexplained = ~np.isin(scene.inputs.feature, [feature for each in known for feature in each.features])
        if known:  # a broken input moves every feature's SHAP values
            unexplained &= np.isin(scene.inputs.role, (InputRole.SHARE, InputRole.VOLUME))
        alarming &= unexplained
        latest = int(ends.max())
        for notice in (
            notices.input_shift(scene, finding, alarming, latest),
            notices.volume(scene, finding, alarming, latest),
            notices.prediction_mismatch(scene),
        ):
            if notice and (earlier := ledger.open(notice.kind)):
                earlier[0].features = list(dict.fromkeys(earlier[0].features + notice.features))[: notices.MAX_FEATURES]
            elif notice:
                ledger.enter(notice)
        return self._suspects(finding, scene.inputs.feature, unexplained)

    def _suspects(self, finding: Finding, features: Any, free: Flags) -> list[tuple[float, int, int]]:
        """(|z|, feature, first day) for the series that have lately moved enough to look for a swap."""
        lengths = ALL_SHAPES.lengths[finding.shape]
        moved = free & (features >= 0) & (np.abs(finding.z) >= self._search_limit) & (lengths <= _FRESH_DAYS)
        today = self.scene.today
        return [
            (abs(float(finding.z[s])), int(features[s]), today - int(lengths[s]) + 1) for s in np.flatnonzero(moved)
        ]

    def _look_for_swap(self, suspects: list[tuple[float, int, int]], paged: Sequence[Incident] = ()) -> Incident | None:
        """`paged` are shifts that page in any case, and that may turn out to be one side of a swap."""
        scene, ledger = self.scene, self.ledger
        suspects = suspects + [(np.inf, each.features[0], each.started) for each in paged]
        theirs = {int(s) for each in paged for s in each.slices or scene.slicing.of_feature(each.features[0])}
        broken = ledger.broken_features()
        first_days: dict[int, int] = {}
        for _, feature, first in sorted(suspects, reverse=True):
            if feature not in broken and scene.slicing.features[feature].named_values and len(first_days) < _SUSPECTS:
                first_days.setdefault(feature, first)
        # Days on which another fault came or went cannot show a swap cleanly.
        upsets = [each.recovered or 0 for each in ledger.current(scene.today) if each.kind in (*BREAKS, "swap")]
        taken = {each for known in ledger.open("swap") for each in known.slices}
        found = self._swaps.best(first_days.items(), max(upsets, default=0), taken, theirs)
        if found is None or self._is_echo_of_open_incident(found):
            return None
        incident = ledger.enter(found)
        self._page_if_it_matters(incident)
        describe_rows(scene, incident)
        return incident

    def _is_echo_of_open_incident(self, swap: Incident) -> bool:
        """A broken or swapped feature also changes what the rows of its neighbours look like."""
        disturbed = any(each.is_page for each in self.ledger.open(*BREAKS, "swap"))
        return disturbed and not self._swaps.stands_alone(swap)

    def _reweigh(self) -> None:
        scene = self.scene
        for incident in self.ledger.open():
            age = scene.today - max(incident.paged or 0, incident.noticed, incident.spell_started)
            if incident.kind in BREAKS and (incident.is_page or age <= CONFIRMATION_DAYS):
                if not (incident.is_page and incident.repair) and weigh_break(
                    scene, incident, self._echoes_but(incident)
                ):
                    self._confirm_break(incident)
            elif incident.kind == "swap" and not incident.is_page:
                self._swaps.weigh(incident)
                self._page_if_it_matters(incident)
            elif incident.kind in SHIFTS and age <= _REFINING_DAYS:
                measure(scene, incident, self._earliest(incident.features))
            if incident.paged and scene.today - incident.paged in _RETRIALS:
                self._redate_swap(incident)
                describe_rows(scene, incident)

    def _redate_swap(self, incident: Incident) -> None:
        if incident.kind == "swap" and incident.relapsed is None:
            first = max(self._earliest(incident.features), self.scene.today - RECENT_DAYS + 1)
            if first < incident.started:
                incident.started = min(onset(self._swaps.trial_of(incident).course(first), False)[0], incident.noticed)

    def _confirm_break(self, incident: Incident) -> None:
        if incident.is_page:
            return
        describe_rows(self.scene, incident)
        if incident.kind == "units" and incident.repaired_share == 0:
            # Rescaling does not help: the values really are larger, and the model copes.
            incident.repair = incident.repaired_share = incident.added_loss = None
            incident.kind = "input_shift"
            return
        own = self.scene.harm_window.mean(incident.spell_started)
        harm = self.scene.harm
        if len(incident.features) > 1 and incident.repair is None:
            incident.features.sort(key=lambda f: -own[harm.where(Role.SHAP_LOSS, [f])].sum())
        self._page_if_it_matters(incident)

    def _matters(self, incident: Incident) -> bool:
        least = self.scene.policy.min_added_loss
        if incident.kind not in BREAKS:  # echoes are never known exactly
            known = sum(each.added_loss or 0 for each in self.ledger.open() if each.is_page and each is not incident)
            least = max(least, _BESIDE_OPEN_PAGES * known)
        return incident.added_loss is not None and incident.added_loss >= least

    def _page_if_it_matters(self, incident: Incident) -> None:
        if not incident.is_page and self._matters(incident):
            incident.paged = self.scene.today

    def _echoes_but(self, excepted: Incident | None = None) -> list[Echo]:
        pages = [each for each in self.ledger.current(self.scene.today) if each.is_page and each is not excepted]
        return [echo for page in pages for echo in self._echoes.of(page)]

    def _earliest(self, features: list[int]) -> int:
        """No new incident begins before an old one of the same features ended, or inside a resolved break."""
        ends = [
            each.recovered
            for each in self.ledger.incidents
            if each.recovered and each.is_page and (each.features[:1] == features[:1] or not features)
        ]
        return max(ends, default=0)

    def _watch_harm(self, suspects: list[tuple[float, int, int]]) -> Floats:
        scene, harm = self.scene, self.scene.harm
        evidence = scan(scene.harm_window, echoes=self._echoes_but(), bound=self._harm_bounds)
        free = self._free_series()
        nearness = np.abs(evidence.z).max(axis=0) / scene.limits
        suspects = suspects + self._suspects(evidence.clearest(self._search_limit), harm.feature, free)
        young = [
            each
            for each in self.ledger.open("shift", "drift")
            if each.is_page and scene.today - each.started < LOOK_BACK
        ]
        found = None
        if (nearness[free] >= 1).any():
            found = blame(scene, evidence, evidence.clearest(scene.limits), free, self._earliest)
        pages = found is not None and self._matters(found)
        swap = self._look_for_swap(suspects, [found, *young] if found and found.features and pages else young)
        if found and not (swap and swap.is_page):
            self._enter_shift(found, pages)

        statistic = np.zeros(len(scene.slicing.names))
        np.maximum.at(statistic, harm.feature[harm.feature >= 0], nearness[harm.feature >= 0])
        for page in self.ledger.open():
            statistic[page.features] = np.maximum(statistic[page.features], page.is_page)
        return statistic

    def _free_series(self) -> Flags:
        """The series that no open page has claimed."""
        harm = self.scene.harm
        free = np.ones(len(harm.role), dtype=bool)
        for page in self.ledger.open():
            if not page.is_page:
                continue
            own = np.isin(harm.feature, page.features or [-1])
            if page.slices and page.kind not in BREAKS:
                touching = np.any([(harm.start <= each) & (each < harm.stop) for each in page.slices], axis=0)
                own &= touching
            free &= ~own
        return free

    def _enter_shift(self, found: Incident, pages: bool) -> None:
        scene, ledger = self.scene, self.ledger
        for notice in ledger.open(*BREAKS, "swap"):
            began_together = abs(notice.spell_started - found.started) <= NEAR_ONSET
            named = bool({*notice.features} & {*found.features, *found.echoes})
            if pages and not notice.is_page and (named or (began_together and could_harm(scene, notice))):
                notice.added_loss, notice.paged = found.added_loss, scene.today
                describe_rows(scene, notice)
                return
        if not pages and any(not each.is_page for each in ledger.open(*SHIFTS)):
            return  # one notice of small changes at a time is enough
        incident = ledger.enter(found)
        self._page_if_it_matters(incident)
        describe_rows(scene, incident)

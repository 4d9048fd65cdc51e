"""Finds broken inputs: missing, stuck, rescaled or new values. Needs no labels."""

from collections.abc import Iterator
from functools import cached_property
from itertools import chain, combinations

import numpy as np

from monitor.arrays import Flags, Floats, Ints
from monitor.detection.dating import onset
from monitor.detection.scan import Finding, todays_scores
from monitor.incidents.incident import Incident, Kind, Repair
from monitor.incidents.renaming import old_names
from monitor.incidents.scene import Scene
from monitor.incidents.units import conversion, looks_like
from monitor.stats.sums import BySlice

LEAST_SHARE = 0.02  # of rows; fewer odd values are no break
_GLARING = 5.0  # standard deviations within one day
_LOOK_AT_ROWS = 0.15  # how far a number's bins must move before its rows are read
_STUCK_SHARE = 0.25  # of rows newly on one value of a continuous number
_STUCK_EVIDENCE = 20.0  # −log of the chance that so many rows agree by luck
_OUT_OF_RANGE = 0.2  # of rows; a number's tails hold fewer by nature
_ROW_DAYS = 3
_LEAST_RENAMED_ROWS = 3  # a rarer value comes and goes by chance
_MAX_EXCHANGED = 4  # moved numbers among which a pair is sought


def struck_share(scene: Scene, incident: Incident) -> float:
    """The share of rows in the slice that tells of a break, since it began."""
    telling = incident.signature[0][0]
    rise = scene.input_window.of(np.array([telling])).mean(incident.spell_started)[0]
    return float(rise + scene.inputs.shares[telling])


class BreakFinder:
    """Looks at each day's inputs."""

    def __init__(self, scene: Scene) -> None:
        self.scene, self.slicing = scene, scene.slicing

    def find(self, finding: Finding, alarming: Flags, known: set[int], since: Ints) -> Iterator[Incident]:
        """New breaks of features that are not `known` to be broken, dated no earlier than each feature's `since`."""
        slicing, window, count = self.slicing, self.scene.input_window, len(self.slicing)
        today = window.deviation[-1, :count]
        glaring = np.abs(todays_scores(window)[:count]) >= _GLARING
        least = np.maximum(LEAST_SHARE, np.minimum(self.scene.inputs.shares / 2, 0.1))
        risen = alarming[:count] & (finding.effect[:count] >= least) & (today >= finding.effect[:count] / 4)
        moved = np.add.reduceat(np.abs(today), slicing.starts) / 2 >= _LOOK_AT_ROWS
        moved &= np.logical_or.reduceat(alarming[:count] | glaring, slicing.starts)
        sums = self.scene.recent[self.scene.today]
        constant = np.maximum.reduceat(sums.by_slice[BySlice.ROWS], slicing.starts) == sums.rows
        constant &= self._varies_within_days
        # A rare flag is off all day on most days; look closer only where that has gone on for too long.
        usual = np.maximum.reduceat(
            np.where(sums.by_slice[BySlice.ROWS] > 0, self.scene.inputs.shares, 0), slicing.starts
        )
        rows = sum(day.rows for day in self.scene.recent.values())
        constant &= -rows * np.log(np.maximum(usual, 1e-9)) >= _STUCK_EVIDENCE
        constant &= np.logical_or.reduceat(
            alarming[:count] | glaring | (np.abs(finding.z[:count]) >= 3), slicing.starts
        )
        for pair in self._exchanged([f for f in np.flatnonzero(moved).tolist() if f not in known], since):
            known = known | {*pair.features}
            yield pair
        for feature in np.flatnonzero(moved | constant | risen[slicing.missing] | risen[slicing.unseen]).tolist():
            if feature in known:
                continue
            earliest, found = int(since[feature]), None
            missing, unseen = int(slicing.missing[feature]), int(slicing.unseen[feature])
            is_number = slicing.features[feature].kind in ("bins", "levels")
            if risen[missing]:
                found = self._new("missing", feature, [missing], earliest)
            elif is_number and (moved[feature] or risen[unseen]):
                found = self._broken_number(feature, earliest)
            is_range = slicing.features[feature].kind == "bins"
            if found is None and risen[unseen] and (not is_range or today[unseen] >= _OUT_OF_RANGE):
                found = self._new_category(feature, earliest)
            if found is None and constant[feature]:
                found = self._stuck_on_a_value(feature, earliest)
            if found:
                yield found

    @cached_property
    def _varies_within_days(self) -> Flags:
        """False for features like the weather or the weekday, which all of a day's rows share."""
        scene, starts = self.scene, self.slicing.starts
        top = np.maximum.reduceat(scene.inputs.shares, starts)
        same = [np.maximum.reduceat(day.by_slice[BySlice.ROWS], starts) == day.rows for day in scene.reference]
        by_luck = np.mean([top**day.rows for day in scene.reference], axis=0)
        varies: Flags = (np.mean(same, axis=0) <= by_luck + 0.1) & (top < 1)
        return varies

    def _new(self, kind: Kind, feature: int, telling: list[int], earliest: int, everywhere: bool = False) -> Incident:
        """An incident that shows in the shares of the slices `telling`."""
        scene = self.scene
        window = scene.input_window.of(np.array(telling))
        sizes = window.mean(scene.today - _ROW_DAYS + 1)
        slices = [] if everywhere else telling
        found = Incident(
            kind, [feature], scene.today, scene.today, list(zip(telling, sizes.tolist(), strict=True)), slices
        )
        found.started, _ = onset(scene.course(found).since(earliest), may_ramp=False)
        sizes = window.mean(found.started)
        found.signature = list(zip(telling, sizes.tolist(), strict=True))
        found.size = struck_share(scene, found)
        return found

    def _recent_values(self, feature: int, first: int) -> Floats:
        # Where a day's rows are much alike, it takes more days to see the spread of values.
        at_most = _ROW_DAYS if self.scene.inputs.clump(2)[feature] == 1 else 14
        rows = self.scene.witness.rows(self.scene.days_since(first, judged=False, at_most=at_most))
        values: Floats = rows.features[self.slicing.features[feature].columns[0]].to_numpy(dtype=float)
        return values

    def _reference_values(self, feature: int) -> Floats:
        values: Floats = self.scene.witness.reference.features[self.slicing.features[feature].columns[0]].to_numpy(
            float
        )
        return values

    def _moved_number(self, kind: Kind, feature: int, earliest: int) -> Incident:
        own = self.slicing.of_feature(feature)
        today = self.scene.input_window.deviation[-1, own]
        return self._new(kind, feature, own[[today.argmax(), today.argmin()]].tolist(), earliest, everywhere=True)

    def _exchanged(self, moved: list[int], since: Ints) -> Iterator[Incident]:
        """Pairs of numbers each of which now looks as the other did."""
        described = self.slicing.features
        numbers = [each for each in moved if len(described[each].points) > 2][:_MAX_EXCHANGED]
        for one, other in combinations(numbers, 2):
            usual = [self._reference_values(each) for each in (one, other)]
            today = [self._recent_values(each, self.scene.today) for each in (one, other)]
            if looks_like(today[0], usual[1], rather_than=usual[0]) and looks_like(today[1], usual[0], usual[1]):
                found = self._moved_number("exchanged", one, int(since[one]))
                found.features.append(other)
                found.repair = Repair("swap_columns", (described[one].columns[0], described[other].columns[0]))
                yield found
                return

    def _broken_number(self, feature: int, earliest: int) -> Incident | None:
        described, found = self.slicing.features[feature], self._moved_number("units", feature, earliest)
        recent, reference = self._recent_values(feature, found.started), self._reference_values(feature)
        values, counts = np.unique(recent[~np.isnan(recent)], return_counts=True)
        if not len(values):
            return None
        top, share = values[counts.argmax()], counts.max() / len(recent)
        has_no_slice = described.kind == "bins" or (share > 0.99 and top not in described.points)
        if has_no_slice and share - np.mean(reference == top) >= _STUCK_SHARE and counts.max() >= 8:
            found.kind, found.values, found.size = "stuck", [f"{top:.12g}"], float(share)
            return found if self._varies_within_days[feature] else None
        clump = float(self.scene.inputs.clump(self.scene.recent[self.scene.today].rows)[feature])
        if len(described.points) > 2 and (converted := conversion(reference, recent, clump)):
            found.repair = Repair("rescale", described.columns[:1], factor=converted[0], offset=converted[1])
            return found
        return None

    def _new_category(self, feature: int, earliest: int) -> Incident:
        scene, described, unseen = self.scene, self.slicing.features[feature], int(self.slicing.unseen[feature])
        found = self._new("new_category", feature, [unseen], earliest)
        if described.kind in ("one_hot", "bins"):
            return found
        rows = scene.witness.rows(scene.days_since(found.started, judged=False, at_most=_ROW_DAYS))
        new = rows.features[described.columns[0]][rows.codes[:, feature] == unseen].astype(object).value_counts()
        ranked = sorted(new.items(), key=lambda pair: (-pair[1], pair[0]))
        counts = {value if isinstance(value, str) else f"{value:.12g}": count for value, count in ranked[:100]}
        found.values = list(counts)[:5]
        named = self.slicing.starts[feature] + np.arange(described.named_values)
        if not len(named):
            return found
        usual, lost = scene.inputs.shares[named], -scene.input_window.of(named).mean(found.started)
        gone = named[(lost > 0.9 * usual) & (usual * len(rows) >= _LEAST_RENAMED_ROWS)]
        renames = old_names(
            {value: count / len(rows) for value, count in counts.items() if count >= _LEAST_RENAMED_ROWS},
            {self.slicing.labels[each]: float(scene.inputs.shares[each]) for each in gone},
            len(rows),
        )
        if sum(counts[value] for value in renames) > new.sum() / 2:
            found.repair = Repair("rename", described.columns[:1], tuple(chain(*renames.items())))
        return found

    def _stuck_on_a_value(self, feature: int, earliest: int) -> Incident | None:
        scene, own = self.scene, self.slicing.of_feature(feature)
        position = int(scene.recent[scene.today].by_slice[BySlice.ROWS, own].argmax())
        described, stuck = self.slicing.features[feature], int(own[position])
        if position >= described.named_values + (described.kind == "one_hot"):
            return None
        rows, first = 0, scene.today
        for day in reversed(scene.days_since(earliest, judged=False)):
            if scene.recent[day].by_slice[BySlice.ROWS, stuck] < scene.recent[day].rows:
                break
            rows, first = rows + scene.recent[day].rows, day
        window = scene.input_window.of(np.array([stuck]))
        # Both must be unlikely: rows come in clumps that counting them ignores.
        surprise = window.mean(first)[0] ** 2 * window.precision[window.days >= first].sum() / 2
        if min(-rows * np.log(max(scene.inputs.shares[stuck], 1e-9)), 2 * surprise) < _STUCK_EVIDENCE:
            return None
        signature = [(stuck, float(1 - scene.inputs.shares[stuck]))]
        return Incident("stuck", [feature], first, scene.today, signature, [], [self.slicing.labels[stuck]], 1.0)

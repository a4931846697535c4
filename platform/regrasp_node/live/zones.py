"""The worker that raises an alert wherever the flow would label a zone's `safety_violation`."""

import math
import time
from collections.abc import Iterator

import numpy as np

from regrasp.core.arrays import Int64Array
from regrasp.core.errors import RegraspError, list_choices, name_some
from regrasp.core.journal import LONGEST_TEXT
from regrasp.core.units import NS_PER_S
from regrasp.profile.spatial import Zone
from regrasp_node.live.parcels import Entry, Notice, Parcel, Report, Setup
from regrasp_node.live.recent import NO_URDF, RecentLog
from regrasp_node.observer import Message
from regrasp_spatial.body import Body
from regrasp_spatial.robot import Robot
from regrasp_spatial.scene import Scene

KEPT_NS = 2 * NS_PER_S
FINEST_STEP_NS = NS_PER_S // 200
SETTLING_NS = NS_PER_S
"""Until tf has come, the robot's base passes for the fixed frame. So the first check waits."""
CLEAR_NS = NS_PER_S // 2
"""A robot must stay out for this long before it can enter anew, so a graze is one alert."""
SILENT_S = 1
UNWATCHED = "Zones are not watched"


class ZoneWatch:
    grace_s = 2.0

    def __init__(self, setup: Setup) -> None:
        self.problems: list[str] = []
        self._recent = RecentLog(setup, KEPT_NS)
        self._first_ns: int | None = None
        self._checked_ns: dict[str, int] = {}
        self._violated_ns: dict[tuple[str, str], int] = {}
        self._heard_s = self._watched_s = -math.inf
        self._watching = ""

    def take(self, parcels: list[Parcel]) -> list[Report]:
        self._recent.add(parcels)
        if times_ns := [parcel.time_ns for parcel in parcels if isinstance(parcel, Message)]:
            self._heard_s = time.monotonic()
            self._first_ns = min(times_ns) if self._first_ns is None else self._first_ns
        if not self._recent.setup.profile.spatial.zones:
            self.problems = []
        elif self._first_ns is None or time.monotonic() - self._heard_s > SILENT_S:
            self.problems = [f"{UNWATCHED}: nothing is coming on /joint_states or /tf."]
        elif parcels and self._recent.now_ns - self._first_ns >= SETTLING_NS:
            return self._check()
        return []

    def _check(self) -> list[Report]:
        self.problems = [f"{UNWATCHED} in full: {why}" for why in self._recent.undecodable.values()]
        reports: list[Report] = []
        frames = []
        try:
            for name, scene in self._recent.scenes().items():
                if scene.robot:
                    reports += self._entries(name, scene, scene.robot)
                    frames.append(scene.fixed_frame or "")
                else:
                    self.problems.append(f"{UNWATCHED}{name and f' for {name}'}: {NO_URDF}")
        except RegraspError as error:
            self.problems.append(f"{UNWATCHED}: {error}")
        if not self.problems:
            zones = name_some(self._recent.setup.profile.spatial.zones)
            watching = f"Zones are watched, with {name_some(frames)} as the fixed frame: {zones}."
            if watching != self._watching or time.monotonic() - self._watched_s > self.grace_s:
                reports.append(Notice(watching))
            self._watching, self._watched_s = watching, time.monotonic()
        return reports

    def _entries(self, name: str, scene: Scene, robot: Robot) -> Iterator[Entry]:
        time_ns = self._unchecked(name, scene)
        body = Body(scene, robot, time_ns)
        if lost := body.unplaced():
            self.problems.append(
                f"{UNWATCHED} for {name_some(lost)}: neither joints nor tf place them in "
                f"{scene.fixed_frame}. Publish /joint_states or /tf, or --remap them."
            )
        for zone_name, zone in scene.settings.zones.items():
            self.problems += _misplaced(zone_name, zone, scene, time_ns[-1:])
            stay = body.stay_in(zone)
            for step in np.flatnonzero(stay.is_violation).tolist():
                last_ns = self._violated_ns.get((name, zone_name))
                self._violated_ns[name, zone_name] = int(time_ns[step])
                is_still = step and stay.is_violation[step - 1]
                if not is_still and (last_ns is None or time_ns[step] - last_ns > CLEAR_NS):
                    links = (robot.links[link] for link in np.flatnonzero(stay.links[step]))
                    what = name_some(f"{name}/{link}" if name else link for link in links)
                    yield Entry(zone_name[:LONGEST_TEXT], what[:LONGEST_TEXT])

    def _unchecked(self, name: str, scene: Scene) -> Int64Array:
        """The time of the last check, and each since then at which the robot said where it is."""
        start_ns = self._checked_ns.get(name, self._first_ns or 0)
        if not self._recent.covers(start_ns):
            start_ns = self._recent.now_ns - KEPT_NS
        moved_ns = np.concatenate([[start_ns, self._recent.now_ns], *scene.times.values()])
        moved_ns = np.sort(moved_ns[moved_ns >= start_ns])
        self._checked_ns[name] = int(moved_ns[-1])
        _, firsts = np.unique(moved_ns // FINEST_STEP_NS, return_index=True)
        return np.asarray(np.union1d(moved_ns[firsts], moved_ns[-1:]))


def _misplaced(name: str, zone: Zone, scene: Scene, time_ns: Int64Array) -> list[str]:
    if not zone.frame or np.isfinite(scene.poses(zone.frame, time_ns)).all():
        return []
    why = f'tf does not place its frame "{zone.frame}"'
    if zone.frame not in scene.frames:
        why += f". It has: {list_choices(zone.frame, scene.frames)}"
    return [f"The zone {name} is not watched: {why}."]

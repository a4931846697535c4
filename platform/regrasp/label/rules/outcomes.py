"""What went wrong in an episode, what the robot did about it, and how it ended."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import pairwise

import numpy as np

from regrasp.core.arrays import Float64Array, Int64Array
from regrasp.core.records import Label
from regrasp.core.series import Span, overlaps, spans_of, to_ns
from regrasp.label.rules import grasping, limits
from regrasp.label.rules.evidence import Evidence
from regrasp.label.rules.extension import FailureSign
from regrasp.label.rules.failure_signs import find_signs

ENDING_S = 0.15
AT_REST, UPRIGHT_DEG = 0.15, 6.0
CONFIDENCE, GUESS = 0.7, 0.4

# Every episode of a log asks for these.
_signs = lru_cache(maxsize=1)(find_signs)
_violations = lru_cache(maxsize=1)(lambda evidence: list(limits.violations(evidence)))

RESPONSE_S, PAUSE_S, SHORTEST_STEP_S = 1.5, 0.5, 0.075
STILL = 0.05
"""Of the top speed."""
HARDER = 1.4
"""Times the load at the onset."""
HOLDING = 0.1
"""Of the range of a pad's load."""
ONSET_SAMPLES = 5

Recovery = tuple[str, Span]


def failure(evidence: Evidence) -> Iterator[Label]:
    """An episode's first sign of failure, as later signs are usually its consequences."""
    recoveries = RecoveryFinder(evidence)
    for episode in evidence.episodes:
        if not (within := _within(evidence, episode)):
            continue
        (cause, onset_ns, _, confidence), verdict = within[0], _verdict(evidence, episode)
        yield Label("failure", cause, onset_ns, onset_ns, confidence=confidence)
        ending = verdict[0] if verdict else None
        severity = {"success": "minor", "failure": "major"}.get(ending or "")
        if severity := "critical" if _is_unsafe(evidence, episode) else severity:
            yield Label("severity", severity, *episode, confidence=GUESS)
        if recovery := recoveries.first(onset_ns, episode[1]):
            name, (start_ns, end_ns) = recovery
            yield Label("recovery", name, start_ns, end_ns, confidence=GUESS)
            if ending:
                yield Label("recovery_outcome", ending, end_ns, end_ns, confidence=GUESS)


def outcome(evidence: Evidence) -> Iterator[Label]:
    for episode in evidence.episodes:
        if verdict := _verdict(evidence, episode):
            yield Label("outcome", verdict[0], *episode, confidence=verdict[1])


def _within(evidence: Evidence, episode: Span) -> list[FailureSign]:
    return [sign for sign in _signs(evidence) if episode[0] <= sign.onset_ns <= episode[1]]


def _is_unsafe(evidence: Evidence, episode: Span) -> bool:
    starts_ns = (violation.start_ns or 0 for violation in _violations(evidence))
    return any(episode[0] <= start_ns <= episode[1] for start_ns in starts_ns)


def _verdict(evidence: Evidence, episode: Span) -> tuple[str, float] | None:
    """Success is to end safely, at rest and upright, with no sign of failure left."""
    end_ns = episode[1] - to_ns(ENDING_S)
    if _is_unsafe(evidence, episode):
        return "failure", CONFIDENCE
    is_cut_short = (speed := evidence.speed) and speed.at(end_ns)[0] > AT_REST
    if evidence.tactile:
        is_holding = overlaps((end_ns, end_ns), evidence.gripper_cycles)
        verdict = grasping.verdict(evidence, episode)
        return verdict or (("failure", GUESS) if is_holding and is_cut_short else None)
    lasting = [sign.cause for sign in _within(evidence, episode) if sign.end_ns >= end_ns]
    if (base := evidence.base) and evidence.feet:
        is_down = base.at(end_ns)[3] > UPRIGHT_DEG
        return "failure" if is_down else "success", CONFIDENCE
    if drive := evidence.drive:
        is_under_way = abs(drive.at(episode[1])[0]) > AT_REST * np.abs(drive.values[:, 0]).max()
        return "failure" if is_under_way else "success", CONFIDENCE
    if lasting:
        return "failure", CONFIDENCE
    if speed and evidence.forces:
        return "failure" if is_cut_short else "success", GUESS
    return None


@dataclass(frozen=True)
class RecoveryFinder:
    """Searches the log for each kind of recovery once, for all its failures."""

    evidence: Evidence

    def first(self, onset_ns: int, end_ns: int) -> Recovery | None:
        """The first recovery that begins soon after an onset."""
        # A rest with which the episode ends is no recovery.
        stops = (("stop", rest) for rest in self._rests if rest[1] < end_ns - to_ns(PAUSE_S))
        seen = [*self._regrasps, *self._harder(onset_ns), *self._reversals, *stops, *self._steps]
        latest_ns = onset_ns + to_ns(RESPONSE_S)
        soon = ((name, span) for name, span in seen if onset_ns < span[0] <= latest_ns)
        return min(soon, key=lambda recovery: recovery[1], default=None)

    def _harder(self, onset_ns: int) -> Iterator[Recovery]:
        for time_ns, load, holding in self._loads:
            at = int(time_ns.searchsorted(onset_ns))
            around = slice(max(at - ONSET_SAMPLES, 0), at + ONSET_SAMPLES)
            nearest = np.abs(time_ns[around] - onset_ns).argsort(kind="stable")[:ONSET_SAMPLES]
            if (held := np.median(load[around][nearest])) > holding:
                for span in spans_of(time_ns, load > HARDER * held, PAUSE_S):
                    yield "grip_harder", span

    @cached_property
    def _loads(self) -> list[tuple[Int64Array, Float64Array, float]]:
        """Each tactile sensor's times, its whole load, and the load from which it holds a thing."""
        loads = ((sensor.time_ns, sensor.values.sum(axis=1)) for sensor in self.evidence.tactile)
        return [(time_ns, load, load.min() + HOLDING * np.ptp(load)) for time_ns, load in loads]

    @cached_property
    def _regrasps(self) -> list[Recovery]:
        cycles = pairwise(self.evidence.gripper_cycles)
        return [("regrasp", (opened_ns, closed_ns)) for (_, opened_ns), (closed_ns, _) in cycles]

    @cached_property
    def _reversals(self) -> list[Recovery]:
        drive = self.evidence.drive
        spans = spans_of(drive.time_ns, drive.values[:, 0] < 0) if drive else []
        return [("reverse", span) for span in spans]

    @cached_property
    def _rests(self) -> list[Span]:
        speed = self.evidence.speed
        return spans_of(speed.time_ns, speed.values[:, 0] < STILL, PAUSE_S) if speed else []

    @cached_property
    def _steps(self) -> list[Recovery]:
        """Only of a robot that began by standing: one that walks lifts its feet anyway."""
        feet = self.evidence.feet if self.evidence.stands_until_ns else []
        lifts = (spans_of(foot.time_ns, ~foot.is_down, SHORTEST_STEP_S) for foot in feet)
        return [("step", span) for spans in lifts for span in spans]

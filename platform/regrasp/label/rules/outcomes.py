"""What went wrong in an episode, what the robot did about it, and how it ended."""

from collections.abc import Iterator
from functools import lru_cache

import numpy as np

from regrasp.core.records import Label
from regrasp.core.series import Span, overlaps, to_ns
from regrasp.label.rules import grasping, limits
from regrasp.label.rules.evidence import Evidence
from regrasp.label.rules.extension import FailureSign
from regrasp.label.rules.failure_signs import find_signs
from regrasp.label.rules.recoveries import RecoveryFinder

ENDING_S = 0.15
AT_REST, UPRIGHT_DEG = 0.15, 6.0
CONFIDENCE, GUESS = 0.7, 0.4

# Every episode of a log asks for these.
_signs = lru_cache(maxsize=1)(find_signs)
_violations = lru_cache(maxsize=1)(lambda evidence: list(limits.violations(evidence)))


def failure(evidence: Evidence) -> Iterator[Label]:
    """An episode's first sign of failure, as later signs are usually its consequences."""
    recoveries = RecoveryFinder(evidence)
    for episode in evidence.episodes:
        if not (within := _within(evidence, episode)):
            continue
        first, verdict = within[0], _verdict(evidence, episode)
        yield Label(
            "failure", first.cause, first.onset_ns, first.onset_ns, confidence=first.confidence
        )
        ending = verdict[0] if verdict else None
        severity = {"success": "minor", "failure": "major"}.get(ending or "")
        if severity := "critical" if _is_unsafe(evidence, episode) else severity:
            yield Label("severity", severity, *episode, confidence=GUESS)
        if recovery := recoveries.first(first.onset_ns, episode[1]):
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

"""The rules for contact, slip and outcome.

A confidence belongs to a kind of evidence. It is at most the share that benchmarks/rules.py finds
to be right, and lower where only simulation could measure that.
"""

from collections.abc import Iterator

from regrasp.labels.rules.evidence import Evidence
from regrasp.labels.rules.touch import Span
from regrasp.records import Label

BY_TOUCH = 0.9
BY_FORCE = 0.5
BY_PATTERN = 0.7
BY_GRIPPER = 0.8
LOST_IN_MOTION = 0.8
LET_GO_AT_REST = 0.3


def contact(evidence: Evidence) -> Iterator[Label]:
    """The pads are loaded. Without pads, the wrist is, which turning a heavy tool also does."""
    if evidence.tactile:
        for span in evidence.touches:
            yield Label("contact", "touch", *span, confidence=BY_TOUCH)
    else:
        for span in evidence.pushes:
            yield Label("contact", "force", *span, confidence=BY_FORCE)


def slip(evidence: Evidence) -> Iterator[Label]:
    """The first sign in each grasp: the object slides over the taxels, or is suddenly gone."""
    for grasp in evidence.grasps:
        if grasp.slide_ns is not None:
            yield Label("slip", "sliding", grasp.slide_ns, grasp.slide_ns, confidence=BY_PATTERN)
        elif grasp.lost:
            confidence = BY_GRIPPER if grasp.gripper_seen else LOST_IN_MOTION
            yield Label("slip", "lost", grasp.end_ns, grasp.end_ns, confidence=confidence)


def outcome(evidence: Evidence) -> Iterator[Label]:
    """An episode ends as its last grasp does. Where the object was put, no rule can know."""
    if not evidence.tactile:
        return
    for episode in evidence.episodes:
        if verdict := _verdict(evidence, episode):
            value, confidence = verdict
            yield Label("outcome", value, *episode, confidence=confidence)


def _verdict(evidence: Evidence, episode: Span) -> tuple[str, float] | None:
    start_ns, end_ns = episode
    grasps = [grasp for grasp in evidence.grasps if start_ns <= grasp.end_ns <= end_ns]
    if not grasps:
        touched = any(start <= end_ns and start_ns <= end for start, end in evidence.touches)
        closed = any(start_ns <= start <= end_ns for start, _ in evidence.gripper_cycles)
        return ("failure", BY_GRIPPER) if closed and not touched else None
    last = grasps[-1]
    if last.lost:
        return "failure", BY_GRIPPER if last.gripper_seen else LOST_IN_MOTION
    if last.lost is None or last.slide_ns is not None:
        return None
    return "success", BY_GRIPPER if last.gripper_seen else LET_GO_AT_REST

"""The rules for contact and slip, and how a grasping task ends.

A confidence belongs to a kind of evidence, and is not calibrated.
"""

from collections.abc import Iterator

import numpy as np

from regrasp.core.records import Label
from regrasp.core.roles import words_of
from regrasp.core.series import Span, overlaps
from regrasp.label.rules.evidence import Evidence

BY_TOUCH = 0.9
BY_FORCE = 0.5
BY_PATTERN = 0.7
BY_GRIPPER = 0.8
LOST_IN_MOTION = 0.8
LET_GO_AT_REST = 0.3
ENCLOSING_WORDS = {"palm", "proximal"}
BEARING_SHARE = 0.1


def contact(evidence: Evidence) -> Iterator[Label]:
    """A load on the pads, or without pads on the wrist, where a heavy tool can mimic one."""
    if evidence.tactile:
        for span in evidence.touches:
            yield Label("contact", "touch", *span, confidence=BY_TOUCH)
        for grasp in evidence.grasps:
            yield from _describe(evidence, (grasp.start_ns, grasp.end_ns))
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


def verdict(evidence: Evidence, episode: Span) -> tuple[str, float] | None:
    """The outcome of the episode's last grasp. No rule can know where the object was put."""
    start_ns, end_ns = episode
    grasps = [grasp for grasp in evidence.grasps if start_ns <= grasp.end_ns <= end_ns]
    if not grasps:
        touched = overlaps(episode, evidence.touches)
        closed = any(start_ns <= start <= end_ns for start, _ in evidence.gripper_cycles)
        return ("failure", BY_GRIPPER) if closed and not touched else None
    last = grasps[-1]
    if last.lost:
        return "failure", BY_GRIPPER if last.gripper_seen else LOST_IN_MOTION
    if any(last.end_ns < start <= end_ns for start, _ in evidence.empty_cycles):
        return "failure", BY_GRIPPER
    if last.lost is None:
        return None
    is_sure = last.gripper_seen and last.slide_ns is None
    return "success", BY_GRIPPER if is_sure else LET_GO_AT_REST


def _describe(evidence: Evidence, grasp: Span) -> Iterator[Label]:
    """The taxel that bore most, the kind of grip, and how far the object was carried."""
    loads: dict[str, float] = {}
    for pad in evidence.pads:
        first, stop = pad.time_ns.searchsorted([grasp[0], grasp[1] + 1])
        if first < stop:
            loads |= zip(pad.channels, pad.values[first:stop].mean(axis=0).tolist(), strict=True)
    if loads:
        yield Label("contact_place", max(loads, key=loads.__getitem__), *grasp, confidence=BY_TOUCH)
        enclosing = sum(load for name, load in loads.items() if words_of(name) & ENCLOSING_WORDS)
        is_power = enclosing > BEARING_SHARE * sum(loads.values())
        yield Label("grip", "power" if is_power else "pinch", *grasp, confidence=BY_PATTERN)
    if tool := evidence.tool:
        carried_m = np.linalg.norm(tool.at(grasp[1]) - tool.at(grasp[0]))
        yield Label("displacement_m", f"{carried_m:.2f}", *grasp, confidence=BY_GRIPPER)

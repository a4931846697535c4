"""What the robot is doing, from its speed, its gripper and what it touches."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from regrasp.core.arrays import BoolArray, Int64Array
from regrasp.core.records import Label
from regrasp.core.roles import Role
from regrasp.core.series import during, merge, rate_of, resample, select, spans_of, stretches, to_ns
from regrasp.label.rules.evidence import Evidence

MOVING = 0.08
"""Of the top speed."""
BRIEFEST_S, GRIPPING_S, CLIMB_S = 0.15, 0.25, 0.2
HESITATION_S = (0.3, 2.0)
NEAR_M = 0.02
ARC_WORDS = {"weld", "welding", "torch", "arc"}
CONFIDENCE = 0.5


def actions(evidence: Evidence) -> Iterator[Label]:
    """The actions, each hesitation (a short halt within one action) and each repeated grasp."""
    if not (speed := evidence.speed):
        return
    time_ns = speed.time_ns
    moves = spans_of(time_ns, speed.values[:, 0] > MOVING, BRIEFEST_S)
    is_moving = during(time_ns, merge(moves, to_ns(BRIEFEST_S)))
    doing = list(stretches(time_ns, _doing(evidence, time_ns, is_moving)))
    for value, start_ns, end_ns in doing:
        yield Label("action", str(value), start_ns, end_ns, confidence=CONFIDENCE)
    for before, (value, start_ns, end_ns), after in zip(doing, doing[1:], doing[2:], strict=False):
        is_brief = to_ns(HESITATION_S[0]) <= end_ns - start_ns <= to_ns(HESITATION_S[1])
        if value == "idle" and is_brief and before[0] == after[0]:
            yield Label("hesitation", str(before[0]), start_ns, end_ns, confidence=CONFIDENCE)
    yield from _repetitions(evidence)


def _doing(evidence: Evidence, time_ns: Int64Array, is_moving: BoolArray) -> np.ndarray:
    """The action at each time: the first in `signs` whose condition holds."""
    holds = evidence.gripper_cycles or [(grasp.start_ns, grasp.end_ns) for grasp in evidence.grasps]
    margin_ns = to_ns(GRIPPING_S)
    is_holding, is_pushing = during(time_ns, holds), during(time_ns, evidence.pushes)
    rises = falls = np.zeros(len(time_ns), bool)
    if tool := evidence.tool:
        velocity = resample(tool.time_ns, rate_of(tool.time_ns, tool.values, CLIMB_S), time_ns)
        is_steep = is_moving & (np.abs(velocity[:, 2]) > np.hypot(*velocity.T[:2]))
        rises, falls = is_steep & (velocity[:, 2] > 0), is_steep & (velocity[:, 2] < 0)
    is_welding, log = np.zeros(len(time_ns), bool), evidence.log
    for arc in *select(log, Role.SIGNAL, ARC_WORDS), *select(log, Role.STATE, ARC_WORDS):
        level = np.abs(arc.values[:, 0])
        is_welding |= resample(arc.time_ns, level, time_ns) > level.max() / 2
    empty = evidence.empty_cycles
    signs = {
        "weld": is_welding,
        "grasp": during(time_ns, [(start - margin_ns, start + margin_ns) for start, _ in holds]),
        "abort": during(time_ns, [(end - margin_ns, end + margin_ns) for _, end in empty]),
        "place": during(time_ns, [(end - margin_ns, end + margin_ns) for _, end in holds])
        | (is_holding & falls),
        "lift": is_holding & rises,
        "transport": is_holding & is_moving,
        "insert": is_pushing & is_moving & (not holds),
        "press": is_pushing & (not holds),
        "reach": falls,
        "retreat": rises,
        "approach": is_moving,
    }
    return np.select(list(signs.values()), list(signs), "idle")


def _repetitions(evidence: Evidence) -> Iterator[Label]:
    """The gripper closes again, in the same episode, without having carried anything away."""
    tool = evidence.tool
    for (closed_ns, opened_ns), (again_ns, _) in pairwise(evidence.gripper_cycles):
        is_same = any(start <= closed_ns and again_ns <= end for start, end in evidence.episodes)
        was_empty = (closed_ns, opened_ns) in evidence.empty_cycles
        is_there = tool and np.linalg.norm(tool.at(closed_ns) - tool.at(opened_ns)) < NEAR_M
        if is_same and (was_empty or is_there):
            yield Label("repetition", "grasp", again_ns, again_ns, confidence=CONFIDENCE)

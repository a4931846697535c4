"""A stream's role in a container, where names are all there is to go by."""

import re
from collections.abc import Sequence

from regrasp.core.roles import Role, role_by_name, words_of
from regrasp.ingest.bags.roles import STATE_WORDS

ANSWER_WORDS = STATE_WORDS | {
    "reward", "rewards", "return", "returns", "discount", "done", "dones", "fail", "terminal",
    "terminals", "terminated", "terminate", "truncated", "timeouts", "intervention", "progress",
    "interventions", "annotation", "label", "labels", "metadata", "index", "id", "step", "time",
    "timestamp", "timestep", "task", "subtask",
}  # fmt: skip
# What follows a step, the flags of RLDS, and the simulator's own state.
ANSWER_NAMES = re.compile(r"next[._/].*|is_(first|last)|states|env_states/.*")
SCAN_WORDS = {"scan", "laser", "lidar", "ranges"}
PROPRIOCEPTION = re.compile(r"(.*[./])?(robot_)?(state|proprio)")


def series_role(name: str, channels: Sequence[str]) -> Role:
    words = words_of(name)
    if "embedding" in words or words & ANSWER_WORDS or ANSWER_NAMES.fullmatch(name):
        return Role.STATE
    if words & SCAN_WORDS and len(channels) > 1:
        return Role.LASER_SCAN
    if (named := role_by_name(name)) is Role.SIGNAL and PROPRIOCEPTION.fullmatch(name):
        is_mixed = set(map(role_by_name, channels)) - {Role.JOINTS, Role.SIGNAL}
        return Role.SIGNAL if is_mixed else Role.JOINTS
    return named

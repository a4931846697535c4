"""Which channels a model may see.

Names, roles and the profile decide, and values never do: a choice made from values would depend on
the future, and differ from log to log.
"""

import re

from regrasp.core.records import Log
from regrasp.core.roles import MEDIA_ROLES, UNSEEN_ROLES, Role, channel_role, words_of
from regrasp.core.spelling import fits_name, same_name
from regrasp.profile.schema import Profile

MEDIA_FIGURES = frozenset({"motion", "brightness", "contrast", "loudness", "peak"})


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


ANSWER_WORDS = _words(
    "abort aborted alarm annotation anomalous anomaly cause class code collided collision crash "
    "discount done dropped emergency estop fail failed failure failures fault faults faulty flag "
    "flags is label labels lost mode outcome phase progress protective protectivestop recovery "
    "result reward rewards dones safety slipped stage status stop stopped succeeded success "
    "successful tag terminal terminate terminated timeout truncated truth"
)
TIME_WORDS = _words(
    "clock date datetime duration elapsed epoch nanosec nsec nsecs secs stamp time timestamp "
    "timestamps timestep tow uptime"
)
COUNTER_WORDS = _words(
    "attempt counter cycle episode id iteration num number row seq sequence step tick trial unnamed"
)
LAYOUT_WORDS = _words("bigendian covariance header layout stride")
LEAKING_WORDS = ANSWER_WORDS | TIME_WORDS | COUNTER_WORDS | LAYOUT_WORDS

# Alone these leak the answer, but not in `index_finger`, `position_error` or `gripper.width`.
AMBIGUOUS_WORDS = _words("count error errors frame idx index length run sample size state width")
PHYSICAL_WORDS = _words(
    "acceleration accelerations angle arm current distal effort encoder finger force gripper hand "
    "joint joints left observation obs pos pose position positions proximal right tactile tip "
    "torque tracking vel velocities velocity x y z"
)
MEASURING_ROLES = frozenset({Role.JOINTS, Role.COMMAND, Role.TACTILE})

SCAN_SETTINGS = re.compile(r"(angle|range)_(min|max|increment)")
BARE_TIME = re.compile(r"(t|ts|sec|seconds|ms|ns)(_(s|ms|us|ns))?", re.IGNORECASE)
NAMED_JOINT = re.compile(r"(position|velocity|effort)\..+")
VECTOR_ELEMENT = re.compile(r".*state[._]?\d+", re.IGNORECASE)


def input_channels(log: Log, profile: Profile) -> list[tuple[str, str]]:
    """The stream and name of each channel that a model may see, sorted by stream."""
    return [
        (stream, channel)
        for stream in sorted(log.streams)
        for channel in log.channels(stream)
        if _is_input(stream, log.roles[stream], channel, profile)
    ]


def is_measurement(stream: str, role: Role, channel: str) -> bool:
    """Whether a channel's name says that it senses or commands, and does not count or judge."""
    if channel_role(role, channel) in UNSEEN_ROLES or "truth" in words_of(stream):
        return False
    if role in MEDIA_ROLES:
        return channel in MEDIA_FIGURES
    if role in MEASURING_ROLES and NAMED_JOINT.fullmatch(channel):
        return True
    if SCAN_SETTINGS.fullmatch(channel) or BARE_TIME.fullmatch(channel):
        return False
    # A topic such as /task/success says in its own name what its one column, `data`, holds.
    name = f"{stream}.{channel}" if role is Role.SIGNAL else channel
    words = words_of(name)
    if words & LEAKING_WORDS:
        return False
    is_physical = role in MEASURING_ROLES or words & PHYSICAL_WORDS or VECTOR_ELEMENT.match(name)
    return bool(is_physical) or not words & AMBIGUOUS_WORDS


def _is_input(stream: str, role: Role, channel: str, profile: Profile) -> bool:
    settings = profile.stream(stream)
    if role is Role.IGNORE or fits_name(channel, settings.exclude):
        return False
    if _gives_labels(stream, channel, profile):
        return False
    if settings.channels:
        return fits_name(channel, settings.channels)
    return is_measurement(stream, role, channel)


def _gives_labels(stream: str, channel: str, profile: Profile) -> bool:
    """Whether labels or episodes are taken from the channel, which no setting can outweigh."""
    columns, streams = list(profile.labels.answer_columns), list(profile.labels.answer_columns)
    episodes = profile.episodes
    if episodes.by == "topic" and episodes.stream:
        streams.append(episodes.stream)
    elif episodes.by == "column" and episodes.column:
        columns.append(f"{episodes.stream or stream}:{episodes.column}")
    qualified = f"{stream}:{channel}"
    is_in_column = any(same_name(own, name) for own in (channel, qualified) for name in columns)
    return is_in_column or any(same_name(stream, name) for name in streams)

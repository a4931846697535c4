"""Which channels a model may see, and why it may not see the others.

Names, roles and the profile decide, and values never do: a choice made from values would depend on
the future, and differ from log to log.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass

from regrasp.core.errors import first_few
from regrasp.core.records import Log, group_by
from regrasp.core.roles import MEDIA_ROLES, UNSEEN_ROLES, Role, channel_role, words_of
from regrasp.core.spelling import fits_name, same_name
from regrasp.profile.labels import is_intervention
from regrasp.profile.schema import Profile
from regrasp_runtime.sound import BANDS

MOST_CHANNELS_NAMED = 12
MEDIA_FIGURES = frozenset({"motion", "brightness", "contrast", "loudness", "peak"}) | BANDS


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


ANSWER_WORDS = _words(
    "abort aborted alarm annotation anomalous anomaly cause class code collided collision crash "
    "discount done dropped emergency estop fail failed failure failures fault faults faulty flag "
    "flags is label labels lost mode outcome phase progress protective protectivestop recovery "
    "result reward rewards dones safety slipped stage status stop stopped succeeded success "
    "successful tag terminal terminate terminated timeout truncated truth "
    "errorcount failsafe health healthy unhealthy warning warnings"
)
TIME_WORDS = _words(
    "clock date datetime duration elapsed epoch nanosec nsec nsecs secs stamp time timestamp "
    "timestamps timestep tow uptime"
)
COUNTER_WORDS = _words(
    "attempt counter cycle episode id iteration num number row seq sequence step tick trial unnamed"
)
LAYOUT_WORDS = _words("bigendian covariance header layout stride")
IS_A_TIME = "is named like a time"
LEAKING_WORDS = {
    "is named like a status or an answer": ANSWER_WORDS,
    IS_A_TIME: TIME_WORDS,
    "is named like a counter": COUNTER_WORDS,
    "describes the message, and is no reading": LAYOUT_WORDS,
}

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
FIELD_OF_THE_STATE = re.compile(
    r".*state[\W_]*(?!(data|value|name|machine|no|nr)?\W*$|machine)[a-z\d]", re.IGNORECASE
)
"""As in `state.q[0]`: a reading among the robot's state, and not the state of a state machine."""


@dataclass(frozen=True)
class KeptFromModels:
    """Some columns of a stream that no model sees, for one reason."""

    stream: str
    channels: tuple[str, ...]
    reason: str

    @property
    def some_channels(self) -> str:
        return first_few(self.channels, MOST_CHANNELS_NAMED)


def input_channels(
    log: Log, profile: Profile, learned: Collection[str] = ()
) -> list[tuple[str, str]]:
    """The stream and name of each channel that a model may see or has `learned`, by stream."""
    return [
        (stream, channel)
        for stream in sorted(log.streams)
        for channel in log.channels(stream)
        if f"{stream}:{channel}" in learned
        or not _why_no_input(stream, log.role_of(stream, channel), channel, profile)
    ]


def kept_from_models(
    stream: str, role: Role, channels: Iterable[str], profile: Profile, texts: Iterable[str] = ()
) -> list[KeptFromModels]:
    """Those of a stream's channels that are no input, and its columns of text, by reason."""
    settings = profile.stream(stream)

    def reason(channel: str) -> str | None:
        return _why_no_input(stream, settings.role_of(channel) or role, channel, profile)

    by_reason = group_by(channels, reason) | {"holds text": list(texts)}
    return [
        KeptFromModels(stream, tuple(own), why) for why, own in by_reason.items() if why and own
    ]


def kept_from_models_in(log: Log, profile: Profile) -> list[KeptFromModels]:
    """What a log holds that no model sees. It must have the profile's roles."""
    kept = []
    for stream, role in log.roles.items():
        kept += kept_from_models(stream, role, log.channels(stream), profile, log.texts(stream))
    return kept


def merge_kept(of_logs: Iterable[KeptFromModels]) -> list[KeptFromModels]:
    """One for each stream and reason, with the channels of all logs."""
    channels: defaultdict[tuple[str, str], dict[str, None]] = defaultdict(dict)
    for kept in of_logs:
        channels[kept.stream, kept.reason].update(dict.fromkeys(kept.channels))
    return [KeptFromModels(stream, tuple(own), why) for (stream, why), own in channels.items()]


def is_measurement(stream: str, role: Role, channel: str) -> bool:
    """Whether a channel's name says that it senses or commands, and does not count or judge."""
    return not _why_no_measurement(stream, role, channel)


def _why_no_measurement(stream: str, role: Role, channel: str) -> str | None:
    if (own_role := channel_role(role, channel)) in UNSEEN_ROLES:
        return f"has the role {own_role}"
    if "truth" in words_of(stream):
        return "is named like a simulator's truth"
    if role in MEDIA_ROLES:
        return None if channel in MEDIA_FIGURES else "serves checks and alignment alone"
    if role in MEASURING_ROLES and NAMED_JOINT.fullmatch(channel):
        return None
    if SCAN_SETTINGS.fullmatch(channel):
        return "is a setting of the scanner"
    if BARE_TIME.fullmatch(channel):
        return IS_A_TIME
    # A topic such as /task/success says in its own name what its one column, `data`, holds.
    name = f"{stream}.{channel}" if role is Role.SIGNAL else channel
    words = words_of(name)
    for reason, signs in LEAKING_WORDS.items():
        if words & signs:
            return reason
    if role in MEASURING_ROLES or words & PHYSICAL_WORDS or VECTOR_ELEMENT.match(name):
        return None
    is_sensor = channel_role(role, channel) is not Role.SIGNAL
    if FIELD_OF_THE_STATE.match(channel) or (is_sensor and "state" not in words_of(channel)):
        words = words - {"state"}
    if ambiguous := words & AMBIGUOUS_WORDS:
        return f"has the word {min(ambiguous)} in its name, and none that names a reading"
    return None


def _why_no_input(stream: str, role: Role, channel: str, profile: Profile) -> str | None:
    settings = profile.stream(stream)
    if role is Role.IGNORE:
        return f"has the role {role}"
    if fits_name(channel, settings.exclude):
        return "is under `exclude` in the profile"
    if _gives_labels(stream, channel, profile):
        return "gives labels or episodes"
    if settings.channels:
        return None if fits_name(channel, settings.channels) else "is not under `channels`"
    return _why_no_measurement(stream, role, channel)


def _gives_labels(stream: str, channel: str, profile: Profile) -> bool:
    """Whether labels or episodes are taken from the channel, which no setting can outweigh."""
    columns, streams = list(profile.labels.answer_columns), list(profile.labels.answer_columns)
    episodes = profile.episodes
    if episodes.by == "topic" and episodes.stream:
        streams.append(episodes.stream)
    elif episodes.by == "column" and episodes.column:
        columns.append(f"{episodes.stream or stream}:{episodes.column}")
    if is_intervention(stream) or is_intervention(channel):
        return True
    qualified = f"{stream}:{channel}"
    is_in_column = any(same_name(own, name) for own in (channel, qualified) for name in columns)
    return is_in_column or any(same_name(stream, name) for name in streams)

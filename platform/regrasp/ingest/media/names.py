"""What the name of a file or a folder says: that it is a sensor, a class or an attempt."""

import re
from collections.abc import Sequence

from regrasp.core.roles import words_of
from regrasp.ingest.survey import FAULT_WORDS
from regrasp.profile.vocabulary import BAD, GOOD


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


DEVICES = _words(
    """cam camera webcam rgb depth thermal infrared fisheye gelsight tactile realsense zed kinect
    gopro mic microphone ch channel view"""
)
MOUNTS = _words(
    """wrist hand gripper eye ego head chest overhead external exterior ext scene agentview birdview
    sideview frontview topview topdown color colour ir stereo digit audio sound video image"""
)
DIRECTIONS = _words("top side front back rear left right")
"""These may also say where a robot went, or which of its parts broke."""
FILLERS = _words(
    "a b c l r in on of high low main base arm robot down images observation clip rec recording"
)
ATTEMPTS = _words(
    """attempt batch clip cycle day demo ep episode eval flight iter part rec recording rollout run
    sample seed segment session shift step take test train training trial try val valid validation
    week before after"""
)
DEFECTS = FAULT_WORDS | _words(
    """abnormal anomalous bad broken crack cracked damage damaged defect defective faulty imbalance
    jam leak loose misaligned misalignment missed stuck unbalance unbalanced wear worn"""
)
CLASSES = DEFECTS | _words(f"{GOOD} {BAD} healthy")
MOST_NUMBERED_CAMERAS = 8
LONG_NUMBER = re.compile(r"\d{3}")
SERIAL_NUMBER = re.compile(r"[1-9]\d{5,}([_-][a-z]+)?")


def is_sensor(name: str) -> bool:
    """As `cam_high` and `left_wrist` are, and `front_bearing` is not."""
    words = words_of(name)
    has_device = words & DEVICES or any(word.endswith(("cam", "camera")) for word in words)
    is_place = words - FILLERS and words <= MOUNTS | DIRECTIONS | FILLERS
    return bool(has_device or is_place) and not is_class(name)


def is_direction(name: str) -> bool:
    return words_of(name) <= DIRECTIONS


def is_class(name: str) -> bool:
    return bool(words_of(name) & CLASSES)


def count_attempts(names: Sequence[str]) -> bool:
    """As `take1` and `take2` or `train` and `test` do, but not `top_clip` and `wrist_clip`."""
    differ_as_sensors = all(map(is_sensor, names)) and not are_numbered(names)
    return all(words_of(name) & ATTEMPTS for name in names) and not differ_as_sensors


def are_numbered(names: Sequence[str]) -> bool:
    """Whether some differ only in a number."""
    return len({re.sub(r"\d+", "", name) for name in names}) < len(names)


def are_numbered_devices(names: Sequence[str]) -> bool:
    """As `cam1` and `cam2`, but not `video1` and `video2`, or `cam_001` and `cam_002`."""
    are_channels = all(words_of(name) <= {"ch", "channel"} for name in names)
    are_few = are_channels or len(names) <= MOST_NUMBERED_CAMERAS
    has_device = any(words_of(name) & DEVICES for name in names)
    return are_few and has_device and not any(map(LONG_NUMBER.search, names))

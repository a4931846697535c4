"""Which topics place the robot, and which are cameras."""

from collections.abc import Collection, Iterator
from enum import Enum, auto

import pyarrow as pa

from regrasp.core.roles import Role, is_robot_description, is_static_tf, words_of
from regrasp.core.spelling import topic_of
from regrasp.ingest.bags.media.readers import MEDIA_KINDS, VIDEO_FORMAT
from regrasp.ingest.bags.messages import Topic
from regrasp.ingest.bags.roles import role_of
from regrasp.profile.schema import Profile

CAMERA_ROLES = (Role.RGB, Role.THERMAL)
GEOMETRY_ROLES = (Role.JOINTS, Role.TF)
USUAL_GEOMETRY = ("/tf", "/tf_static", "/joint_states", "/robot_description")
CAMERA_WORDS = {"image", "images", "video", "rgb", "color", "colour"}
HEAD_BYTES = 256
"""An image's format comes before its pixels, or within this many bytes after them."""


class Use(Enum):
    NONE = auto()
    POSE = auto()
    LATCHED = auto()
    CALIBRATION = auto()
    CAMERA = auto()


def use_of(topic: Topic, profile: Profile) -> Use:
    if is_robot_description(topic.name) or is_static_tf(topic.name):
        return Use.LATCHED
    guess = role_of(topic, pa.table({}), topic.kind in MEDIA_KINDS)
    role = profile.stream(topic.name).role or guess
    if role in GEOMETRY_ROLES or topic.name in _joint_topics(profile):
        return Use.POSE
    if role in CAMERA_ROLES and MEDIA_KINDS.get(topic.kind) is Role.RGB:
        return Use.CAMERA
    return Use.CALIBRATION if role is Role.CALIBRATION else Use.NONE


def may_be_video(payload: bytes) -> bool:
    """Whether a camera's message may be a packet that later ones build on."""
    around = payload[:HEAD_BYTES] + payload[-HEAD_BYTES:]
    return bool(VIDEO_FORMAT.search(around.decode("latin-1").lower()))


def geometry_topics(profile: Profile) -> set[str]:
    return {*USUAL_GEOMETRY, *_joint_topics(profile), *_stated(profile, *GEOMETRY_ROLES)}


def camera_topics(profile: Profile, streams: Collection[str], more: Collection[str]) -> set[str]:
    """The cameras of the profile, of the model and `more`, and where their calibration may be."""
    named = (topic_of(name) for name in streams if words_of(name) & CAMERA_WORDS)
    cameras = {*more, *named, *_stated(profile, *CAMERA_ROLES)}
    beside = (name for camera in cameras for name in _calibrations(camera))
    return {*cameras, *beside, *_stated(profile, Role.CALIBRATION)}


def _calibrations(camera: str) -> Iterator[str]:
    while "/" in camera:
        camera = camera.rpartition("/")[0]
        yield f"{camera}/camera_info"


def _joint_topics(profile: Profile) -> set[str]:
    return {topic_of(channel.partition(":")[0]) for channel in profile.spatial.joints.values()}


def _stated(profile: Profile, *roles: Role) -> set[str]:
    return {topic_of(name) for name, role in profile.roles.items() if role in roles}

"""A topic's role, from its message type and then from its name."""

import re

import pyarrow as pa

from regrasp.core.journal import NAMESPACE
from regrasp.core.roles import Role, camera_role, role_by_name, words_of
from regrasp.ingest.bags.media.readers import MEDIA_KINDS
from regrasp.ingest.bags.messages import Topic
from regrasp.ingest.bags.transforms import TRANSFORM_KINDS

KINDS: dict[Role, set[str]] = {
    Role.JOINTS: {
        "JointState", "JointStates", "MultiDOFJointState", "DynamicJointState",
        "JointTrajectoryControllerState",
    },
    Role.COMMAND: {"JointTrajectory", "JointJog", "GripperCommand", "Joy", "AckermannDrive"},
    Role.WRENCH: {"Wrench"},
    Role.IMU: {"Imu", "MagneticField"},
    Role.ODOMETRY: {"Odometry", "Pose", "Pose2D", "PoseInFrame", "Twist", "Accel"},
    Role.TF: TRANSFORM_KINDS,
    Role.CALIBRATION: {"CameraInfo", "CameraCalibration"},
    Role.LASER_SCAN: {"LaserScan", "MultiEchoLaserScan"},
    Role.GPS: {"NavSatFix", "LocationFix", "GPSFix", "GeoPoint", "GeoPose"},
    Role.TEXT: {"Log", "ParameterEvent", "WriteSplitEvent"},
    Role.STATE: {"String", "DiagnosticArray", "GoalStatusArray", "TransitionEvent"},
    Role.IGNORE: {
        "Clock", "TimeReference", "AudioInfo", "Marker", "MarkerArray", "OccupancyGrid", "Path",
    },
}  # fmt: skip
NAME_DECIDES = {Role.JOINTS, Role.WRENCH, Role.ODOMETRY}
"""Types that serve for commands, and for positions on the globe, as well as for measurements."""
GPS_PACKAGES = {"gps", "gnss", "ublox", "nmea", "novatel", "geographic"}
STATE_WORDS = {
    *("status", "fault", "faults", "mode", "phase", "success", "failure", "outcome", "estop"),
}

DEPTH_ENCODING = re.compile(r"16uc1|32fc1|64fc1|.*compresseddepth", re.IGNORECASE)


def role_of(topic: Topic, table: pa.Table, is_media: bool) -> Role:
    if topic.name.startswith(NAMESPACE):
        return Role.IGNORE
    if is_media:
        role = MEDIA_KINDS[topic.kind]
        return _camera_role(topic, table) if role is Role.RGB else role
    if topic.name.endswith("/_service_event"):
        return Role.GPS if role_by_name(topic.name) is Role.GPS else Role.STATE
    # Every topic of an action has that word in its name, and none of them is a command.
    named = role_by_name(topic.name.replace("/_action/", "/"))
    plain = re.sub(r"(WithCovariance)?(Stamped)?$", "", topic.kind)
    for role, kinds in KINDS.items():
        if topic.kind in kinds or plain in kinds:
            if role is Role.WRENCH and named is Role.FOOT_CONTACT:
                return named
            return named if role in NAME_DECIDES and named in (Role.COMMAND, Role.GPS) else role
    if words_of(topic.type) & GPS_PACKAGES or named is Role.GPS:
        return Role.GPS
    if words_of(f"{topic.name.rpartition('/')[-1]} {topic.kind}") & STATE_WORDS:
        return Role.STATE
    if plain == "Bool" and named not in (Role.COMMAND, Role.FOOT_CONTACT, Role.TACTILE):
        return Role.STATE
    return role_by_name(topic.kind) if named is Role.SIGNAL else named


def _camera_role(topic: Topic, table: pa.Table) -> Role:
    words, named = words_of(topic.name), camera_role(topic.name)
    encodings = table["encoding"].drop_null() if "encoding" in table.column_names else []
    if named is Role.THERMAL or not len(encodings):
        return named
    encoding = encodings[0].as_py()
    if "flir" in words and encoding.lower() in ("mono16", "16uc1", "32fc1"):
        return Role.THERMAL  # FLIR also makes colour cameras.
    if words & {"ir", "infra", "infrared"} and "depth" not in words:
        return Role.RGB
    is_named_depth = "depth" in words and encoding.startswith(("mono16", "png"))
    return Role.DEPTH if is_named_depth or DEPTH_ENCODING.match(encoding) else Role.RGB

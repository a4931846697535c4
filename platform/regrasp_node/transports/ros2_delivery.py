"""How a ROS 2 subscription asks for a publisher's messages."""

from enum import IntEnum, auto

STATEMENTS = ("std_msgs/msg/String", "std_msgs/msg/Bool")
DEPTH = 4096
"""The messages of one topic that may wait to be taken: two seconds' at 2 kHz."""
PUBLISHED_DEPTH = 100


class Delivery(IntEnum):
    """Each asks more of a publisher than the one before."""

    SENSOR = auto()
    """Best effort, so that a slow node never holds up the robot's publishers."""
    RELIABLE = auto()
    """For what is said once, such as a verdict or a takeover."""
    LATCHED = auto()
    """Reliable, and with what was published before, such as `/tf_static`."""


def delivery_for(type_name: str, is_reliable: bool, is_latched: bool) -> Delivery:
    if is_reliable and is_latched:
        return Delivery.LATCHED
    return Delivery.RELIABLE if is_reliable and type_name in STATEMENTS else Delivery.SENSOR

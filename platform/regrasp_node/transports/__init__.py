"""The middlewares over which a node runs. Each is imported only when it is chosen."""

from importlib.util import find_spec

from regrasp.core.errors import UsageError, list_choices
from regrasp_node.transport import Transport

TRANSPORTS = ("ros2", "ros1", "rclpy")


def open_transport(name: str) -> Transport:
    match name:
        case "ros2":
            way_out = 'Run pip install "cyclonedds>=11,<12", or use --transport rclpy.'
            _require("cyclonedds", name, way_out)
            from regrasp_node.transports.ros2 import DdsTransport

            return DdsTransport()
        case "ros1":
            from regrasp_node.transports.ros1 import RospyTransport

            return RospyTransport()
        case "rclpy":
            _require("rclpy", name, "Source the setup.bash of ROS 2 Jazzy or later.")
            from regrasp_node.transports.ros2_rclpy import RclpyTransport

            return RclpyTransport()
    raise UsageError(
        f'There is no transport "{name}". There are: {list_choices(name, TRANSPORTS)}.'
    )


def _require(module: str, transport: str, way_out: str) -> None:
    if not find_spec(module):
        raise UsageError(f"The transport {transport} needs the module {module}. {way_out}")

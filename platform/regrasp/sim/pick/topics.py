"""What the robot's sensors report of an attempt. No topic carries the object's true state."""

from functools import partial
from math import cos, sin

import mujoco
import numpy as np

from regrasp.arrays import Float64Array, Int64Array
from regrasp.sim import messages
from regrasp.sim.camera import FOCAL_PX
from regrasp.sim.messages import Link
from regrasp.sim.pick.attempt import TICKS_PER_FRAME, Trace
from regrasp.sim.pick.cell import JOINTS
from regrasp.sim.recorder import Recorder

# Which ticks each topic reports, of 250 a second.
AT_125_HZ = slice(None, None, 2)
AT_50_HZ = slice(None, None, 5)
AT_25_HZ = slice(None, None, 10)

# Standard deviations, in SI units.
POSITION_NOISE, VELOCITY_NOISE = 1e-5, 1e-3
EFFORT_NOISE = (0.2, 0.2, 0.2, 0.005, 0.05, 0.05)
WRENCH_NOISE, WRENCH_BIAS = np.repeat([0.06, 0.002], 3), np.repeat([0.25, 0.008], 3)
IMU_NOISE, IMU_BIAS = np.repeat([0.003, 0.03], 3), np.repeat([0.004, 0.05], 3)
TAXEL_NOISE, TAXEL_BIAS = 0.006, 0.01

CAMERA_DELAY_S = 0.012


def publish_joints(recorder: Recorder, trace: Trace, stamps_ns: Int64Array) -> None:
    """Joint states, the commands that they follow, and the tool's frame."""
    position = recorder.measure("position", trace.states["position"], POSITION_NOISE)
    velocity = recorder.measure("velocity", trace.states["velocity"], VELOCITY_NOISE)
    effort = recorder.measure("effort", trace.states["effort"], EFFORT_NOISE, EFFORT_NOISE)
    joints = np.stack([position, velocity, effort], axis=1)
    state = partial(messages.joint_state, names=JOINTS)
    command = partial(messages.joint_command, names=JOINTS)
    tool = [[_tool_link(row)] for row in position[AT_25_HZ]]
    recorder.publish("/joint_states", stamps_ns, joints, state)
    recorder.publish("/joint_commands", stamps_ns[AT_50_HZ], trace.commands[AT_50_HZ], command)
    recorder.publish("/tf", stamps_ns[AT_25_HZ], tool, messages.transforms)


def publish_wrist(recorder: Recorder, trace: Trace, stamps_ns: Int64Array) -> None:
    """The load on the wrist, tared with the hand empty, and the IMU beside it."""
    load = trace.states["wrench"][0] - trace.states["wrench"]
    wrench = recorder.measure("wrench", load, WRENCH_NOISE, WRENCH_BIAS)
    imu = recorder.measure("imu", trace.states["imu"][AT_125_HZ], IMU_NOISE, IMU_BIAS)
    recorder.publish("/wrench", stamps_ns, wrench, partial(messages.wrench, frame="wrist"))
    recorder.publish("/imu", stamps_ns[AT_125_HZ], imu, partial(messages.imu, frame="wrist"))


def publish_touch(recorder: Recorder, taxels_n: Float64Array, stamps_ns: Int64Array) -> None:
    """Both tactile pads."""
    touch = recorder.measure("tactile", taxels_n[AT_125_HZ], TAXEL_NOISE, TAXEL_BIAS)
    message_of = partial(messages.tactile, frame="tool")
    recorder.publish("/tactile", stamps_ns[AT_125_HZ], touch, message_of)


def publish_camera(recorder: Recorder, trace: Trace, stamps_ns: Int64Array) -> None:
    """The wrist camera's images and calibration."""
    taken_ns = stamps_ns[::TICKS_PER_FRAME]
    image = partial(messages.image, frame="camera")
    info = partial(messages.camera_info, frame="camera", focal_px=FOCAL_PX)
    recorder.publish("/camera/image_raw", taken_ns, trace.frames, image, CAMERA_DELAY_S)
    recorder.publish("/camera/camera_info", taken_ns, trace.frames, info, CAMERA_DELAY_S)


def publish_mounts(recorder: Recorder, model: mujoco.MjModel, stamps_ns: Int64Array) -> None:
    """Where the sensors sit on the tool."""
    sites = [model.site("wrist"), model.site("camera")]
    links = [Link("tool", site.name, site.pos, np.roll(site.quat, -1).tolist()) for site in sites]
    recorder.publish("/tf_static", stamps_ns[:1], [links], messages.transforms)


def _tool_link(position: Float64Array) -> Link:
    x, y, z, yaw, *_ = position.tolist()
    return Link("world", "tool", (x, y, z), (0.0, 0.0, sin(yaw / 2), cos(yaw / 2)))

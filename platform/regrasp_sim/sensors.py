"""A robot's sensors: what each one reads, how often and how well, and the message that it sends."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import mujoco
import numpy as np
from numpy.typing import ArrayLike, NDArray

from regrasp_sim import messages
from regrasp_sim.camera import FOCAL_PX, HEIGHT, WIDTH, RayCamera

CAMERA_HZ = 10
CAMERA_DELAY_S = 0.012
LASER_HZ, LASER_BEAMS, LASER_HALF_ANGLE, LASER_RANGE_M, LASER_NOISE_M = 20, 25, 1.2, 4.0, 0.01
POSITION_NOISE, VELOCITY_NOISE = 1e-5, 1e-3
WRENCH_NOISE, WRENCH_BIAS = np.repeat([0.06, 0.002], 3), np.repeat([0.25, 0.008], 3)
IMU_NOISE, IMU_BIAS = np.repeat([0.003, 0.03], 3), np.repeat([0.004, 0.05], 3)

Reading = Callable[[], ArrayLike]


@dataclass(frozen=True)
class SimulatedSensor:
    """A stream. Noise and bias are standard deviations in SI units, and images have neither."""

    stream: str
    rate_hz: float | None
    """None for a stream that sends once, at the start."""
    read: Reading
    message: Callable[[int, NDArray[Any]], Any]
    noise: ArrayLike = 0.0
    bias: ArrayLike = 0.0
    delay_s: float = 0.0


def joints(
    names: Sequence[str], rate_hz: float, read: Reading, effort_noise: ArrayLike
) -> SimulatedSensor:
    """Reads all positions, then all velocities, then all efforts."""
    effort = np.broadcast_to(effort_noise, len(names))
    noise = np.concatenate([np.repeat([POSITION_NOISE, VELOCITY_NOISE], len(names)), effort])
    bias = np.concatenate([np.zeros(2 * len(names)), effort])
    message = partial(messages.joint_state, names=names)
    return SimulatedSensor("/joint_states", rate_hz, read, message, noise, bias)


def joint_commands(names: Sequence[str], read: Reading) -> SimulatedSensor:
    """What the controller asks of the joints."""
    return SimulatedSensor(
        "/joint_commands", 50, read, partial(messages.joint_command, names=names)
    )


def wrench(rate_hz: float, read: Reading) -> SimulatedSensor:
    """Reads the force and the torque on the wrist."""
    message = partial(messages.wrench, frame="wrist")
    return SimulatedSensor("/wrench", rate_hz, read, message, WRENCH_NOISE, WRENCH_BIAS)


def imu(frame: str, rate_hz: float, read: Reading) -> SimulatedSensor:
    """Reads angular velocity, then acceleration."""
    return SimulatedSensor(
        "/imu", rate_hz, read, partial(messages.imu, frame=frame), IMU_NOISE, IMU_BIAS
    )


def laser(model: mujoco.MjModel, data: mujoco.MjData) -> SimulatedSensor:
    """A fan of beams in the plane of the site `laser`. One that hits nothing reads its range."""
    site, hit = data.site("laser"), np.zeros(1, np.int32)
    angles = np.linspace(-LASER_HALF_ANGLE, LASER_HALF_ANGLE, LASER_BEAMS)
    fan = np.column_stack([np.cos(angles), np.sin(angles), np.zeros(LASER_BEAMS)])

    def read() -> list[float]:
        beams = fan @ site.xmat.reshape(3, 3).T
        found = (mujoco.mj_ray(model, data, site.xpos, beam, None, 1, -1, hit) for beam in beams)
        return [min(range_m, LASER_RANGE_M) if range_m >= 0 else LASER_RANGE_M for range_m in found]

    message = partial(messages.scan, half_angle=LASER_HALF_ANGLE, range_m=LASER_RANGE_M)
    return SimulatedSensor("/scan", LASER_HZ, read, message, LASER_NOISE_M)


def rgbd(
    model: mujoco.MjModel, data: mujoco.MjData, light: float, tile_m: float
) -> list[SimulatedSensor]:
    """Colour, the depth of the same instant, and their calibration."""
    camera = RayCamera(model, light, tile_m)
    image = partial(messages.image, frame="camera")
    info = partial(
        messages.camera_info, frame="camera", width=WIDTH, height=HEIGHT, focal_px=FOCAL_PX
    )
    sensor = partial(SimulatedSensor, rate_hz=CAMERA_HZ, delay_s=CAMERA_DELAY_S)
    return [
        sensor("/camera/image_raw", read=partial(camera.capture, data), message=image),
        sensor("/camera/depth/image_raw", read=lambda: camera.depth_mm, message=image),
        sensor("/camera/camera_info", read=tuple, message=info),
    ]

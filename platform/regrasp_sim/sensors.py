"""A robot's sensors: what each one reads, how often and how well, and the message that it sends."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import mujoco
import numpy as np
from numpy.typing import ArrayLike, NDArray

from regrasp.core.arrays import ByteArray
from regrasp.core.units import MM_PER_M
from regrasp_sim import messages

JITTER_S = 0.0003
CAMERA_HZ = 10
CAMERA_DELAY_S = 0.012
LASER_HZ, LASER_BEAMS, LASER_HALF_ANGLE, LASER_RANGE_M, LASER_NOISE_M = 20, 25, 1.2, 4.0, 0.01
POSITION_NOISE, VELOCITY_NOISE = 1e-5, 1e-3
WRENCH_NOISE, WRENCH_BIAS = np.repeat([0.06, 0.002], 3), np.repeat([0.25, 0.008], 3)
IMU_NOISE, IMU_BIAS = np.repeat([0.003, 0.03], 3), np.repeat([0.004, 0.05], 3)

Reading = Callable[[], ArrayLike]

WIDTH, HEIGHT = 64, 48
FOCAL_PX = 53.0
RANGE_M = 6.0
DARK_TILE = 0.8
AMBIENT = 0.55
TO_LIGHT = np.array([0.3, -0.45, 0.84])
TO_OPTICAL = np.array([1, -1, -1])
"""A MuJoCo camera looks along -z, with y up."""
BACKGROUND = (0.75, 0.8, 0.85)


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
    """Beyond the day's latency."""
    jitter_s: float = JITTER_S
    """The mean of the further time that each message takes."""
    usual_latency_s: float | None = None
    """From a fit. It takes the place of `delay_s` and of a usual day's latency."""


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
    message = partial(messages.joint_command, names=names)
    return SimulatedSensor("/joint_commands", 50, read, message)


def wrench(rate_hz: float, read: Reading) -> SimulatedSensor:
    """Reads the force and the torque on the wrist."""
    message = partial(messages.wrench, frame="wrist")
    return SimulatedSensor("/wrench", rate_hz, read, message, WRENCH_NOISE, WRENCH_BIAS)


def imu(frame: str, rate_hz: float, read: Reading) -> SimulatedSensor:
    """Reads angular velocity, then acceleration."""
    message = partial(messages.imu, frame=frame)
    return SimulatedSensor("/imu", rate_hz, read, message, IMU_NOISE, IMU_BIAS)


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
    model: mujoco.MjModel,
    data: mujoco.MjData,
    light: float,
    tile_m: float,
    name: str = "camera",
    stream: str = "/camera",
) -> list[SimulatedSensor]:
    """Colour, the depth of the same instant, and their calibration."""
    camera = RayCamera(model, light, tile_m, name)
    image = partial(messages.image, frame=name)
    info = partial(messages.camera_info, frame=name, size=(WIDTH, HEIGHT), focal_px=FOCAL_PX)
    sensor = partial(SimulatedSensor, rate_hz=CAMERA_HZ, delay_s=CAMERA_DELAY_S)
    return [
        sensor(f"{stream}/image_raw", read=partial(camera.capture, data), message=image),
        sensor(f"{stream}/depth/image_raw", read=lambda: camera.depth_mm, message=image),
        sensor(f"{stream}/camera_info", read=tuple, message=info),
    ]


class RayCamera:
    """An RGB-D camera made of rays, which needs no OpenGL and no display.

    It is a pinhole at a site with optical axes (x right, y down, z ahead), or at a MuJoCo camera.
    Surfaces are flat-shaded. Planes are tiled, so that the camera's own motion shows.
    """

    def __init__(
        self, model: mujoco.MjModel, light: float, tile_m: float, name: str = "camera"
    ) -> None:
        self.depth_mm: NDArray[np.uint16] = np.zeros((HEIGHT, WIDTH), np.uint16)
        """Of the last capture, along the optical axis. It is 0 where nothing is in range."""
        self._model = model
        self._name = name
        self._is_site = mujoco.mj_name2id(model, mujoco.mjtObj.mjOBJ_SITE, name) >= 0
        self._tile_m = tile_m
        columns, rows = np.meshgrid(np.arange(WIDTH), np.arange(HEIGHT))
        right, down = columns.ravel() - (WIDTH - 1) / 2, rows.ravel() - (HEIGHT - 1) / 2
        rays = np.column_stack([right, down, np.full(WIDTH * HEIGHT, FOCAL_PX)])
        self._rays = rays / np.linalg.norm(rays, axis=1, keepdims=True)
        # A ray that hits nothing has geom -1, which picks the last row.
        colours = np.vstack([model.geom_rgba[:, :3], BACKGROUND])
        with_material = np.flatnonzero(model.geom_matid >= 0)
        colours[with_material] = model.mat_rgba[model.geom_matid[with_material], :3]
        self._colours = np.clip(255 * light * colours, 0, 255)
        self._tiled = np.append(model.geom_type == mujoco.mjtGeom.mjGEOM_PLANE, False)

    def capture(self, data: mujoco.MjData) -> ByteArray:
        """The scene as height x width x RGB."""
        mount = data.site(self._name) if self._is_site else data.camera(self._name)
        origin, axes = mount.xpos, mount.xmat.reshape(3, 3) * (1 if self._is_site else TO_OPTICAL)
        rays = self._rays @ axes.T
        geoms = np.empty(len(rays), np.int32)
        distances = np.empty(len(rays))
        normals = np.zeros(rays.size)
        mujoco.mj_multiRay(
            m=self._model,
            d=data,
            pnt=origin,
            vec=rays.ravel(),
            geomgroup=None,
            flg_static=True,
            bodyexclude=-1,
            geomid=geoms,
            dist=distances,
            normal=normals,
            nray=len(rays),
            cutoff=RANGE_M,
        )
        depth_m = np.where(distances < RANGE_M, np.maximum(distances, 0), 0) * self._rays[:, 2]
        self.depth_mm = (depth_m * MM_PER_M).astype(np.uint16).reshape(HEIGHT, WIDTH)
        shade = AMBIENT + (1 - AMBIENT) * np.maximum(normals.reshape(-1, 3) @ TO_LIGHT, 0)
        column = np.floor((origin[0] + rays[:, 0] * distances) / self._tile_m).astype(np.int64)
        row = np.floor((origin[1] + rays[:, 1] * distances) / self._tile_m).astype(np.int64)
        shade[self._tiled[geoms] & ((column + row) & 1 == 1)] *= DARK_TILE
        pixels = self._colours.take(geoms, axis=0) * shade[:, None]
        frame: ByteArray = pixels.astype(np.uint8).reshape(HEIGHT, WIDTH, 3)
        return frame

"""A three-joint arm whose sensors are computed from its kinematics, each with its own flaws."""

import numpy as np
import pyarrow as pa
from scipy.ndimage import gaussian_filter, map_coordinates
from scipy.spatial.transform import Rotation

from regrasp.core.records import LOG_TIME, STAMP, Log
from regrasp.core.roles import Role
from regrasp_runtime.image_figures import ImageFigures

START_NS = 1_700_000_000 * 10**9
JOINTS = ("base", "shoulder", "elbow")
LINKS_M = (0.4, 0.35)
GRAVITY = np.array([0, 0, -9.81])
TOOL_KG = 1.2
SERVO_LAG_S = 0.04
WIDTH, HEIGHT, FOCAL_PX = 80, 60, 70
EXPOSURE_S = 0.008
DELTA_S = 1e-3


class Arm:
    """Point-to-point moves of random size and length with rests between, or no motion at all."""

    def __init__(self, seconds, seed=0, still=False):
        self.seconds = seconds
        self.random = np.random.default_rng(seed)
        moves = int(seconds) + 2
        lengths = self.random.uniform(0.6, 1.6, moves)
        self._starts = np.cumsum(lengths + self.random.uniform(0, 0.7, moves)) - lengths
        # The joints start together, but each arrives in its own time.
        self._lengths = lengths[:, None] * self.random.uniform(0.7, 1, (moves, 3))
        self._goals = self.random.uniform(-0.4, 0.4, (moves + 1, 3)) * (not still) + (0, -0.5, 0.9)

    def angles(self, t):
        move = np.maximum(np.searchsorted(self._starts, t) - 1, 0)
        phase = np.clip((t - self._starts[move])[:, None] / self._lengths[move], 0, 1)
        minimum_jerk = phase**3 * (10 - 15 * phase + 6 * phase**2)
        return self._goals[move] + minimum_jerk * (self._goals[move + 1] - self._goals[move])

    def links(self, t):
        """The elbow's position, the tool's position and the tool's rotation."""
        q = self.angles(t)
        upper = Rotation.from_euler("ZY", q[:, :2])
        tool = upper * Rotation.from_euler("Y", q[:, 2:])
        elbow = upper.apply([LINKS_M[0], 0, 0])
        return elbow, elbow + tool.apply([LINKS_M[1], 0, 0]), tool

    def inertial(self, t):
        """The tool's angular velocity and specific force, in its own frame."""
        before, now, after = (self.links(t + shift) for shift in (-DELTA_S, 0, DELTA_S))
        turn = (before[2].inv() * after[2]).as_rotvec() / (2 * DELTA_S)
        acceleration = (before[1] - 2 * now[1] + after[1]) / DELTA_S**2
        return turn, now[2].inv().apply(acceleration - GRAVITY)

    def noisy(self, values, noise, bias=0.0):
        normal = self.random.standard_normal
        return values + noise * normal(values.shape) + bias * normal(values.shape[1:])


def named(prefix, values, names="xyz"):
    return {f"{prefix}.{name}": column for name, column in zip(names, values.T, strict=True)}


def joints(arm, t):
    encoder_rad = 2 * np.pi / 2**17
    counts = np.round(arm.noisy(arm.angles(t), 2e-5) / encoder_rad)
    return named("position", counts * encoder_rad, JOINTS)


def commands(arm, t):
    return named("position", arm.angles(t + SERVO_LAG_S), JOINTS)


def imu(arm, t):
    turn, force = arm.inertial(t)
    mount = Rotation.random(rng=arm.random)
    gyro, force = arm.noisy(mount.apply(turn), 0.01, 0.02), arm.noisy(mount.apply(force), 0.1, 0.1)
    return named("angular_velocity", gyro) | named("linear_acceleration", force)


def wrench(arm, t):
    """The tool's weight and inertia, and a knock every few seconds that the joints do not show."""
    force = -TOOL_KG * arm.inertial(t)[1]
    for knock_s in arm.random.uniform(0, arm.seconds, int(arm.seconds / 5)):
        rows = slice(*np.searchsorted(t, [knock_s, knock_s + 0.5]))
        force[rows] += np.exp((knock_s - t[rows, None]) / 0.05) * arm.random.normal(0, 10, 3)
    torque = np.cross([0.05, 0.01, 0], force)
    measured = arm.noisy(force, 0.15, 1), arm.noisy(torque, 0.01, 0.05)
    return named("wrench.force", measured[0]) | named("wrench.torque", measured[1])


def tool_pose(arm, t):
    _, position, rotation = arm.links(t)
    seen = rotation * Rotation.from_rotvec(arm.noisy(np.zeros((len(t), 3)), 1e-3))
    orientation = named("pose.orientation", seen.as_quat(canonical=True), "xyzw")
    return named("pose.position", arm.noisy(position, 2e-4)) | orientation


def wrist_camera(arm, t):
    """Looks along the tool at a mottled wall, with motion blur."""
    wall = _texture(arm)
    right, down = np.meshgrid(np.arange(WIDTH) - WIDTH / 2, np.arange(HEIGHT) - HEIGHT / 2)
    rays = np.stack([np.full(right.size, FOCAL_PX), -right.ravel(), -down.ravel()])
    exposures = [arm.links(t + shift)[1:] for shift in (-EXPOSURE_S / 4, EXPOSURE_S / 4)]
    exposures = [(position, rotation.as_matrix()) for position, rotation in exposures]

    def render(origin, matrix):
        ahead, left, up = matrix @ rays
        reach = (1.5 - origin[0]) / np.maximum(ahead, 5)
        spots = np.array([origin[1] + reach * left, origin[2] + reach * up]) * 100
        return map_coordinates(wall, spots % (len(wall) - 1), order=1).reshape(HEIGHT, WIDTH)

    frames = (
        np.mean([render(positions[row], matrices[row]) for positions, matrices in exposures], 0)
        for row in range(len(t))
    )
    return _figures(arm, frames)


def room_camera(arm, t):
    """Stands still, and sees the arm as a chain of discs before a mottled wall."""
    wall = _texture(arm)[:HEIGHT, :WIDTH]
    view = Rotation.from_euler("ZX", [arm.random.uniform(-0.9, 0.9), 0.5]).as_matrix()[[0, 2]]
    elbow, tool, _ = arm.links(t)
    beads = np.stack([elbow / 2, elbow, (2 * elbow + tool) / 3, (elbow + 2 * tool) / 3, tool], 1)
    centres = (beads - [0.45, 0, 0.1]) @ view.T * 55 + (WIDTH / 2, HEIGHT / 2)
    columns, rows = np.arange(WIDTH), np.arange(HEIGHT)[:, None]

    def render(discs):
        squares = (columns - discs[:, 0, None, None]) ** 2 + (rows - discs[:, 1, None, None]) ** 2
        cover = np.clip(5 - np.sqrt(squares.min(axis=0)), 0, 1)
        return wall * (1 - cover) + 0.9 * cover

    return _figures(arm, map(render, centres))


def _texture(arm):
    noise = arm.random.standard_normal((256, 256))
    layers = sum(gaussian_filter(noise, size, mode="wrap") * size for size in (1.5, 4, 10))
    return np.clip(0.45 + 0.15 * layers / layers.std(), 0, 1)


def _figures(arm, frames):
    figures = ImageFigures()
    pixels = (np.clip(arm.noisy(frame, 0.01) * 255, 0, 255).astype(np.uint8) for frame in frames)
    rows = [figures.measure(each) for each in pixels]
    return {name: np.array([row[name] for row in rows], dtype=float) for name in rows[0]}


# name: role, sensor, rate in Hz, least delay in s, mean further delay in s
SENSORS = {
    "/joint_states": (Role.JOINTS, joints, 250, 0.001, 0.0005),
    "/commands": (Role.COMMAND, commands, 50, 0.001, 0.0005),
    "/imu": (Role.IMU, imu, 200, 0.003, 0.001),
    "/wrench": (Role.WRENCH, wrench, 500, 0.002, 0.0005),
    "/tool_pose": (Role.ODOMETRY, tool_pose, 200, 0.006, 0.001),
    "/wrist_camera": (Role.RGB, wrist_camera, 30, 0.03, 0.005),
    "/room_camera": (Role.RGB, room_camera, 30, 0.04, 0.005),
}


def arm_log(*streams, seconds=12, seed=0, still=False):
    """A log with true stamps but for 0.1 ms of jitter. One message in a hundred is lost."""
    arm = Arm(seconds, seed, still)
    tables = {}
    for stream in streams:
        _, sensor, rate_hz, delay_s, jitter_s = SENSORS[stream]
        t = (np.arange(seconds * rate_hz) + arm.random.uniform()) / rate_hz
        t = t[arm.random.uniform(size=len(t)) > 0.01]
        stamp_s = t + arm.random.normal(0, 1e-4, len(t))
        arrival_s = np.sort(t + delay_s + arm.random.exponential(jitter_s, len(t)))
        times = {LOG_TIME: nanoseconds(arrival_s), STAMP: nanoseconds(stamp_s)}
        tables[stream] = pa.table(times | sensor(arm, t))
    return Log("arm.mcap", "mcap", tables, {}, {stream: SENSORS[stream][0] for stream in streams})


def nanoseconds(seconds):
    return START_NS + np.round(seconds * 1e9).astype(np.int64)

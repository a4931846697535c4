"""A trot for the quadruped of dm_control: paths of the feet, kinematics, and controls."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Vector = NDArray[np.float64]

LEGS = ("front_left", "front_right", "back_right", "back_left")
"""In the order of the model's servos, of which each leg has three: yaw, lift and extend."""
LEG_ANGLES = tuple(math.radians(degrees) for degrees in (45, -45, -135, 135))
LEG_PHASES = (0, 0.5, 0, 0.5)

HIP_M, ANKLE_M, TOE_RADIUS_M = math.hypot(0.2, 0.2), 0.3, 0.08
THIGH_M, THIGH_DIP = math.hypot(0.3, 0.11), -math.atan2(0.11, 0.3)
SHIN_M, SHIN_DIP = math.hypot(0.25, 0.25), math.pi / 4
LONGEST_SPAN_M = THIGH_M + SHIN_M - 1e-3
EXTEND_PER_RAD = 0.75
"""How far the servo `extend` moves as the knee straightens."""
ROBOT_N, LEG_N = 1050.0, 45.0
"""The robot's weight, and that of a leg as if it hung at the foot."""

SERVO_LAG_S = 0.1
DAMPING_SHARES = np.tile([1, 2, 8 / 3], len(LEGS))
"""The damping that each servo meets, as a multiple of that of one joint."""
MOST_CONTROL = np.tile([1.0, 1.0, 0.8], len(LEGS))
MOST_EFFORT = np.tile([1.0, 5.0, 5.0], len(LEGS))
"""The factor by which an adapting servo may be driven harder. Only those that bear weight are."""
HANDOVER = 0.1
"""The share of a cycle in which a foot takes up its load."""
BLENDING_S = 0.15


@dataclass(frozen=True)
class Gait:
    speed_m_s: float = 0.6
    sidestep_m_s: float = 0.05
    """How fast it may move sideways, to keep to its line."""
    cycles_hz: float = 1.8
    duty: float = 0.6
    """The share of a cycle for which a foot is down."""
    step_height_m: float = 0.07
    body_height_m: float = 0.44
    """Of the hips above the centres of the toes."""
    reach_m: float = 0.5
    """From a hip out to its foot."""
    lean_m: float = 0.05
    """How far the body is carried ahead of the feet."""
    stepping: float = 1.0
    """At 0 all four feet stay down."""
    adapting: float = 0.0
    """How quickly a servo that falls short is driven harder."""


class Legs:
    """Turns a gait into controls, given the servos' gain and a joint's damping."""

    def __init__(self, gait: Gait, step_s: float, gain: float, damping: float) -> None:
        self.gait = gait
        """The one in force, which blends into the one that is asked for."""
        self._step_s, self._gain, self._damping = step_s, gain, damping * DAMPING_SHARES
        self._cycle = 0.0
        self.wanted, loads = self._plan(0, 0)
        """Where the servos should be."""
        self.activation = self.wanted + loads / gain
        """Their lagging state, as their controls imply it."""
        self._effort = np.ones(len(loads))

    def controls(
        self, gait: Gait, sideways_m_s: float, turn_rad_s: float, measured: Vector
    ) -> Vector:
        """`measured` is where the servos are. Weight, damping and lag are fed forward."""
        share = self._step_s / BLENDING_S
        pairs = zip(vars(self.gait).values(), vars(gait).values(), strict=True)
        self.gait = Gait(*(now + share * (goal - now) for now, goal in pairs))
        self._cycle += self.gait.cycles_hz * self._step_s
        before = self.wanted
        self.wanted, loads = self._plan(sideways_m_s, turn_rad_s)
        offsets = (loads + self._damping * (self.wanted - before) / self._step_s) / self._gain
        self._effort += self.gait.adapting * self._step_s * (before - measured) * offsets
        self._effort = self._effort.clip(1, MOST_EFFORT if gait.adapting else 1)
        return self._leading(self.wanted + self._effort * offsets)

    def _leading(self, activation: Vector) -> Vector:
        """The controls that bring the servos' state there in one step, as far as any can."""
        follows = 1 - math.exp(-self._step_s / SERVO_LAG_S)
        controls = self.activation + (activation - self.activation) / follows
        controls = controls.clip(-MOST_CONTROL, MOST_CONTROL)
        self.activation = self.activation + follows * (controls - self.activation)
        return np.asarray(controls)

    def _plan(self, sideways_m_s: float, turn_rad_s: float) -> tuple[Vector, Vector]:
        """The servos' positions now, and the forces with which they bear the robot."""
        gait = self.gait
        paths = [foot_path((self._cycle + phase) % 1, gait.duty) for phase in LEG_PHASES]
        bearing = [1 - gait.stepping * (1 - bears) for _, _, bears in paths]
        stance_s = gait.stepping * gait.duty / gait.cycles_hz
        turning_m_s = turn_rad_s * (HIP_M + gait.reach_m)
        positions, forces = [], []
        for angle, (ahead, up, _), bears in zip(LEG_ANGLES, paths, bearing, strict=True):
            forward_m = ahead * stance_s * gait.speed_m_s - gait.lean_m
            left_m = ahead * stance_s * sideways_m_s
            cos, sin = math.cos(angle), math.sin(angle)
            out_m = gait.reach_m + forward_m * cos + left_m * sin
            around_m = left_m * cos - forward_m * sin + ahead * stance_s * turning_m_s
            down_m = gait.body_height_m - gait.stepping * up * gait.step_height_m
            thigh, shin = leg_angles(math.hypot(out_m, around_m), down_m)
            yaw = math.atan2(around_m, out_m)
            positions += [yaw, (thigh + shin) / 2, EXTEND_PER_RAD * (thigh - shin)]
            forces += _bearing(ROBOT_N * bears / sum(bearing) - LEG_N, thigh, shin)
        return np.array(positions), np.array(forces)


def foot_path(phase: float, duty: float) -> tuple[float, float, float]:
    """How far ahead a foot is in strides, how high in step heights, and how fully it bears."""
    if phase < duty:
        return 0.5 - phase / duty, 0.0, min(phase / HANDOVER, (duty - phase) / HANDOVER, 1)
    # It leaves and meets the ground at the speed of the stance, so that it scuffs little.
    t, back = (phase - duty) / (1 - duty), (1 - duty) / duty
    return (1 + back) * t * t * (3 - 2 * t) - back * t - 0.5, math.sin(math.pi * t), 0.0


def leg_angles(out_m: float, down_m: float) -> tuple[float, float]:
    """How far thigh and shin are pitched down. The model keeps the last segment upright."""
    down_m -= ANKLE_M
    span_m, line = min(math.hypot(out_m, down_m), LONGEST_SPAN_M), math.atan2(down_m, out_m)
    at_hip = math.acos((THIGH_M**2 + span_m**2 - SHIN_M**2) / (2 * THIGH_M * span_m))
    at_ankle = math.acos((SHIN_M**2 + span_m**2 - THIGH_M**2) / (2 * SHIN_M * span_m))
    return line - at_hip - THIGH_DIP, line + at_ankle - SHIN_DIP


def joint_angles(servos: Vector) -> Vector:
    """Each leg's yaw, pitch, knee and ankle, for the positions of its servos."""
    yaw, lift, extend = servos.reshape(len(LEGS), -1).T
    bend = extend / EXTEND_PER_RAD
    return np.column_stack([yaw, lift + bend / 2, -bend, bend / 2 - lift]).ravel()


def _bearing(load_n: float, thigh: float, shin: float) -> list[float]:
    """The forces with which a leg's servos press its foot down."""
    upper_m, lower_m = THIGH_M * math.cos(THIGH_DIP + thigh), SHIN_M * math.cos(SHIN_DIP + shin)
    return [0, load_n * (upper_m + lower_m), load_n * (upper_m - lower_m) / (2 * EXTEND_PER_RAD)]

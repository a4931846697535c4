"""Each joint's friction, from how its effort depends on the sign and the size of its velocity.

    effort = dry * sign(velocity) + viscous * velocity + inertia + gravity

Inertia is linear in the accelerations of all the joints, and gravity in the sines and cosines of
their positions. The fit is Huber's, so that contacts and faults count for little.
"""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from regrasp.core.arrays import Float64Array
from regrasp.core.robust import spread
from regrasp.core.series import resample
from regrasp.core.units import NS_PER_S
from regrasp.report.sensor_statistics import Samples, noise_of

MOST_ROWS_PER_LOG, MOST_ROWS = 10_000, 20_000
MOVING_SHARE, TOP_PERCENTILE = 0.1, 98
"""A joint moves while it has more than this share of its top speed."""
FEWEST_EACH_WAY = 30
SLOWEST_FOR_ACCELERATION_HZ = 9
MOVING_SIGMAS = 4
HUBER_SIGMAS, HUBER_ROUNDS = 1.345, 8
FAINTEST_TERM = 1e-3
"""A mixture of the loads that varies less than this, against the strongest, is left out."""
BLOCKS, MOST_DOUBT = 8, 0.25
"""The rows are left out block by block. The standard error may be this share of the friction."""

STILL = "the joint hardly moves, or moves only one way"
UNCLEAR = "no friction stands out from the joint's other loads"


@dataclass(frozen=True)
class Friction:
    dry: float
    viscous: float
    speed: float
    """The joint's median speed while it moved."""
    error: float
    """The standard error of the effort at that speed."""

    @property
    def is_clear(self) -> bool:
        """Whether it stands out from the joint's other loads."""
        return self.error < MOST_DOUBT * self.effort_at(self.speed)

    def effort_at(self, speed: float) -> float:
        return self.dry + self.viscous * speed

    def __str__(self) -> str:
        return f"{self.dry:.3g} dry, {self.viscous:.3g} viscous" if self.is_clear else UNCLEAR


@dataclass(frozen=True)
class JointChannels:
    """Each is a `stream:channel`."""

    effort: str
    velocity: str
    position: str | None


@dataclass(frozen=True)
class JointRows:
    """One joint in one log, at the times of its effort."""

    effort: Float64Array
    velocity: Float64Array
    loads: Float64Array
    """A column for each term of inertia and gravity."""
    velocity_noise: float

    @classmethod
    def of(
        cls,
        effort: Samples,
        velocity: Samples,
        velocities: Sequence[Samples | None],
        positions: Sequence[Samples | None],
    ) -> "JointRows":
        """The last two are of all the joints. One that the log lacks gives columns of zeros."""
        rows = slice(None, None, math.ceil(len(effort.values) / MOST_ROWS_PER_LOG))
        time_ns = effort.stamps_ns[rows]
        step_ns = round(velocity.step_ns)

        def at(samples: Samples | None, shift_ns: int = 0) -> Float64Array:
            if samples is None:
                return np.zeros(len(time_ns))
            order = np.argsort(samples.stamps_ns, kind="stable")
            return resample(samples.stamps_ns[order], samples.values[order], time_ns + shift_ns)

        is_fast = step_ns * SLOWEST_FOR_ACCELERATION_HZ < NS_PER_S
        # An effort may be of the instant, or the mean over the step before or after it.
        shifts = itertools.product(velocities, (-step_ns, step_ns))
        changes = [(at(own, shift_ns) - at(own)) / (shift_ns or 1) for own, shift_ns in shifts]
        angles = np.array([at(own) for own in positions]).reshape(-1, len(time_ns))
        accelerations = is_fast * NS_PER_S * np.array(changes)
        loads = np.vstack([accelerations, np.sin(angles), np.cos(angles)]).T
        noise = noise_of(velocity.values, 1) if is_fast else 0.0
        return cls(effort.values[rows], at(velocity), loads, noise)


def estimate_friction(logs: Sequence[JointRows]) -> Friction | str:
    """From all the logs at once, or else why they do not show it."""
    if not logs:
        return STILL
    velocity = np.concatenate([rows.velocity for rows in logs])
    top, noise = np.percentile(np.abs(velocity), TOP_PERCENTILE), _least_noise(logs)
    moving = np.flatnonzero(np.abs(velocity) > max(MOVING_SHARE * top, MOVING_SIGMAS * noise))
    moving = moving[:: math.ceil(len(moving) / MOST_ROWS) or 1]
    velocity = velocity[moving]
    if min(np.sum(velocity > 0), np.sum(velocity < 0)) < FEWEST_EACH_WAY:
        return STILL
    effort = np.concatenate([rows.effort for rows in logs])[moving]
    loads = _independent(np.vstack([rows.loads for rows in logs])[moving])
    terms, speed = (
        np.column_stack([np.sign(velocity), velocity]),
        float(np.median(np.abs(velocity))),
    )
    design = np.column_stack([terms, loads])
    blocks = np.arange(len(moving)) * BLOCKS // len(moving)
    others = (blocks != block for block in range(BLOCKS))
    jackknife = [_huber(design[kept], effort[kept])[:2] @ [1, speed] for kept in others]
    error = float(np.std(jackknife)) * math.sqrt(BLOCKS - 1)
    dry, viscous = _never_driving(effort, terms, loads).tolist()
    return Friction(dry, viscous, speed, error)


def _least_noise(logs: Sequence[JointRows]) -> float:
    return min(rows.velocity_noise for rows in logs)


def _independent(loads: Float64Array) -> Float64Array:
    """Orthogonal columns that span the same terms, and a constant."""
    centred = loads - loads.mean(axis=0)
    varying = centred[:, np.ptp(loads, axis=0) > 0]
    axes, strengths, _ = np.linalg.svd(varying / varying.std(axis=0), full_matrices=False)
    is_kept = strengths > FAINTEST_TERM * strengths.max(initial=0)
    return np.column_stack([np.ones(len(loads)), axes[:, is_kept]])


def _never_driving(effort: Float64Array, terms: Float64Array, loads: Float64Array) -> Float64Array:
    """The two coefficients of friction. One that comes out below zero is held there."""
    coefficients, free = np.zeros(2), np.arange(2)
    while len(free):
        found = _huber(np.column_stack([terms[:, free], loads]), effort)[: len(free)]
        if found.min() >= 0:
            coefficients[free] = found
            break
        free = free[found >= 0]
    return coefficients


def _huber(design: Float64Array, wanted: Float64Array) -> Float64Array:
    """By iteratively reweighted least squares."""
    weights, solution = np.ones(len(wanted)), np.zeros(design.shape[1])
    for _ in range(HUBER_ROUNDS):
        weighted = design.T * weights
        solution[:] = np.linalg.lstsq(weighted @ design, weighted @ wanted)[0]
        misfit = wanted - design @ solution
        if not (reach := HUBER_SIGMAS * spread(misfit)):
            break
        weights = reach / np.maximum(np.abs(misfit), reach)
    return solution

"""Apply a fit to a scenario's robot, and keep logs of different fits out of one folder."""

import hashlib
import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import mujoco
import numpy as np

from regrasp.core.arrays import Float64Array
from regrasp.core.errors import ProfileError, UsageError, list_choices
from regrasp.profile.load import load_profile
from regrasp.profile.schema import PROFILE_FILE, Profile
from regrasp.profile.simulation_fit import SimulationFit, StreamFit
from regrasp.storage.stored import write_whole
from regrasp_sim.messages import MessageLayout
from regrasp_sim.sensors import Reading, SimulatedSensor
from regrasp_sim.world import World

FIT_FILE = ".fit.sha256"
"""Names the fit that a folder's logs were made with, since a profile can be edited."""


def fit_for(scenario: str, profile: Profile) -> SimulationFit | None:
    """The profile's fit, unless it is of another scenario."""
    fit = profile.safety.fit
    return fit if fit and fit.scenario == scenario else None


def fit_beside(logs: Path) -> SimulationFit | None:
    """That of a folder's profile."""
    file = logs / PROFILE_FILE
    return load_profile(file).safety.fit if file.is_file() else None


def apply_friction(world: World, fit: SimulationFit, wear: float) -> None:
    axes = joint_axes(world)
    _require_known(fit, "joint", fit.joints, axes)
    for name, joint in fit.joints.items():
        world.model.dof_frictionloss[axes[name]] = wear * joint.dry
        world.model.dof_damping[axes[name]] = wear * joint.viscous


def joint_axes(world: World) -> dict[str, int]:
    """The degree of freedom of each hinge and slide, by the name that it has in the logs."""
    model = world.model
    has_one = np.flatnonzero(np.bincount(model.dof_jntid) == 1).tolist()
    return {model.joint(own).name or f"joint_{own}": model.jnt_dofadr[own] for own in has_one}


def fitted_sensors(
    world: World, sensors: Sequence[SimulatedSensor], fit: SimulationFit
) -> list[SimulatedSensor]:
    _require_known(fit, "stream", fit.streams, [sensor.stream for sensor in sensors])
    fitted = [_fitted(own, fit) if own.stream in fit.streams else own for own in sensors]
    return [_with_mean_efforts(world, own, fit) for own in fitted] if fit.joints else fitted


class MeanEfforts:
    """Reads a joint sensor, with some efforts as their mean since the last reading.

    A simulated servo gets a new target at each step, and is braking when the step ends. Its effort
    at that instant would hide the friction, so the mean acceleration replaces that of the instant.
    """

    def __init__(self, world: World, read: Reading, axes_by_place: Mapping[int, int]) -> None:
        self._world, self._read = world, read
        self._places, self._axes = list(axes_by_place), list(axes_by_place.values())
        self._time_s, self._velocity = world.time_s, world.data.qvel.copy()

    def __call__(self) -> Float64Array:
        world, sample = self._world, np.array(self._read(), np.float64)
        mean = (world.data.qvel - self._velocity) / (world.time_s - self._time_s)
        efforts = np.zeros(world.model.nv)
        mujoco.mj_mulM(world.model, world.data, efforts, mean - world.data.qacc)
        sample[self._places] += efforts[self._axes]
        self._time_s, self._velocity = world.time_s, world.data.qvel.copy()
        return sample


def _with_mean_efforts(
    world: World, sensor: SimulatedSensor, fit: SimulationFit
) -> SimulatedSensor:
    axes = joint_axes(world)
    of_effort = {f"effort.{name}": axes[name] for name in fit.joints}
    channels = enumerate(noise_by_channel(sensor))
    by_place = {place: of_effort[name] for place, name in channels if name in of_effort}
    return replace(sensor, read=MeanEfforts(world, sensor.read, by_place)) if by_place else sensor


def noise_by_channel(sensor: SimulatedSensor) -> dict[str, float]:
    """Of the channels that the sensor reads, in the order of its sample. An image has none."""
    sample = np.asarray(sensor.read())
    if sample.ndim > 1 or not sample.size:
        return {}
    layout = MessageLayout(sensor.message, sample.size)
    is_read = np.isnan(layout.values(np.full(sample.size, np.nan)))
    places = layout.values(np.arange(sample.size, dtype=np.float64))[is_read]
    channels = np.array(layout.channels)[is_read][np.argsort(places)].tolist()
    return dict(zip(channels, np.broadcast_to(sensor.noise, sample.size).tolist(), strict=True))


def _fitted(sensor: SimulatedSensor, fit: SimulationFit) -> SimulatedSensor:
    stream: StreamFit = fit.streams[sensor.stream]
    if stream.noise:
        usual = noise_by_channel(sensor)
        _require_known(fit, f"channel of {sensor.stream} called", stream.noise, usual)
        sensor = replace(sensor, noise=list((usual | stream.noise).values()))
    return replace(
        sensor,
        rate_hz=sensor.rate_hz and (stream.rate_hz or sensor.rate_hz),
        usual_latency_s=stream.delay_s,
        jitter_s=sensor.jitter_s if stream.jitter_s is None else stream.jitter_s,
    )


def _require_known(
    fit: SimulationFit, kind: str, names: Iterable[str], known: Iterable[str]
) -> None:
    for name in sorted(set(names) - set(known)):
        raise ProfileError(
            f'[safety.fit] in the profile: {fit.scenario} has no {kind} "{name}". It has: '
            f"{list_choices(name, known)}. Correct it, or fit again with `simulate --like`."
        )


def require_same_fit(logs: Path, fit: SimulationFit | None) -> None:
    """Refuse a folder whose profile or logs have another fit, or none where there is one."""
    if (logs / PROFILE_FILE).is_file() and (stated := fit_beside(logs)) != fit:
        raise UsageError(
            f"{logs}: its profile is for {_described(stated)}, and these logs would be of "
            f"{_described(fit, stated)}. Give another folder, so that the two stay apart."
        )
    if any(logs.glob("*.mcap")) and _recorded_hash(logs) != _hash(fit):
        held = "some other fit" if _recorded_hash(logs) else "no fit"
        raise UsageError(
            f"{logs}: going by {FIT_FILE}, its logs were made with {held}, and these would be of "
            f"{_described(fit)}. Give another folder, so that the two stay apart. To use an "
            f"edited fit, copy {PROFILE_FILE} there first."
        )


def require_fittable(logs: Path) -> None:
    """Refuse, before the work of fitting, a folder that no fit can join."""
    is_in_use = (logs / PROFILE_FILE).is_file() or any(logs.glob("*.mcap"))
    if is_in_use and not fit_beside(logs) and not _recorded_hash(logs):
        raise UsageError(
            f"{logs}: holds logs or a profile without a fit. Give --like a new or empty folder, "
            "so that fitted and unfitted logs stay apart."
        )


def record_fit(logs: Path, fit: SimulationFit | None) -> None:
    """Call this before a log is added to a folder that `require_same_fit` has accepted."""
    if fit is None:
        (logs / FIT_FILE).unlink(missing_ok=True)
    elif _recorded_hash(logs) != _hash(fit):
        write_whole(logs / FIT_FILE, _hash(fit))


def _recorded_hash(logs: Path) -> bytes:
    return (logs / FIT_FILE).read_bytes().strip() if (logs / FIT_FILE).is_file() else b""


def _hash(fit: SimulationFit | None) -> bytes:
    if fit is None:
        return b""
    stated = json.dumps(fit.model_dump(exclude_defaults=True), sort_keys=True)
    return hashlib.sha256(stated.encode()).hexdigest().encode()


def _described(fit: SimulationFit | None, other: SimulationFit | None = None) -> str:
    if fit is None:
        return "a robot without a fit"
    return f"{'another' if other else 'a'} fit of {fit.scenario} to {fit.release}"

"""Each joint's coefficients in one cycle, in the form that a simulator takes.

    command - position = lag * speed + backlash / 2 * sign(speed) + effort / stiffness + offset
    effort = inertia * acceleration + damping * speed + friction * sign(speed) + gravity

Both are fitted by least squares where the joint moves. Jitter is the noise of the position.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping

import numpy as np

from regrasp.core.arrays import Float64Array, Int64Array
from regrasp.core.records import Log
from regrasp.core.robust import SIGMA_PER_MEDIAN_DEVIATION
from regrasp.core.roles import ROLE_WORDS, Role, channel_role, words_of
from regrasp.core.series import Series, Span, finite_series, rate_of, resample, smooth, to_ns
from regrasp.core.units import NS_PER_S
from regrasp_fleet.cycles import Key

QUANTITIES = {
    "temperature": {"temperature", "temp"},
    "effort": {"effort", "torque", "current", "tau"},
    "speed": {"velocity", "vel", "speed", "qd", "qvel"},
    "position": {"position", "pos", "angle", "q", "qpos"},
}
GENERIC_WORDS = {
    *(word for words in QUANTITIES.values() for word in words),
    *ROLE_WORDS[Role.COMMAND],
}
GENERIC_WORDS |= {"joint", "joints", "j", "actual", "measured", "rad", "deg", "state"}
MOVING, FEWEST_MOVING = 0.2, 10
"""The share of its top speed above which a joint moves, and the samples needed each way."""
SMOOTHING_S, SMOOTHING_STEPS = 0.06, 2.5

Joint = dict[str, Series]
"""A channel for each quantity, and for `command`."""


def joints_of(log: Log, span: Span) -> dict[str, Joint]:
    """Channels belong to one joint if their names differ only in the quantity."""
    joints: defaultdict[str, Joint] = defaultdict(dict)
    for stream, stream_role in log.roles.items():
        if stream_role not in (Role.JOINTS, Role.COMMAND, Role.SIGNAL):
            continue
        for channel in log.channels(stream):
            role, words = channel_role(stream_role, channel), words_of(channel)
            quantity = next(
                (name for name, signs in QUANTITIES.items() if words & signs), "position"
            )
            if role is Role.COMMAND and quantity == "position":
                quantity = "command"
            elif role is Role.COMMAND or not (role is Role.JOINTS or words & QUANTITIES[quantity]):
                continue
            if series := finite_series(log, stream, [channel], span):
                joints[_joint_name(channel)].setdefault(quantity, series)
    return dict(joints)


def coefficients(joints: Mapping[str, Joint]) -> Iterator[tuple[Key, float]]:
    for joint in joints.values():
        if main := joint.get("position") or joint.get("speed"):
            yield from (((name, main.name), value) for name, value in _fit(joint, main.time_ns))
        if temperature := joint.get("temperature"):
            yield ("temperature", temperature.name), float(temperature.values.mean())
            # A temperature that belongs to no joint is explained by the efforts of all.
            heating = [joint] if "effort" in joint else joints.values()
            efforts = [source["effort"] for source in heating if "effort" in source]
            yield (
                ("heating", temperature.name),
                float(sum(np.mean(effort.values**2) for effort in efforts)),
            )


def _joint_name(channel: str) -> str:
    parts = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+", channel)
    return "_".join(part.lower() for part in parts if part.lower() not in GENERIC_WORDS)


def _fit(joint: Joint, time_ns: Int64Array) -> Iterator[tuple[str, float]]:
    window_s = max(SMOOTHING_S, SMOOTHING_STEPS * float(np.median(np.diff(time_ns))) / NS_PER_S)
    raw = {
        name: resample(series.time_ns, series.values[:, 0], time_ns)
        for name, series in joint.items()
    }
    steady = {name: smooth(time_ns, values, window_s) for name, values in raw.items()}
    speed = steady["speed"] if "speed" in steady else rate_of(time_ns, steady["position"], window_s)
    if "position" in raw:
        # The fourth difference has 70 times the variance of the noise, and little of the motion.
        roughness = float(np.median(np.abs(np.diff(raw["position"], 4))))
        yield "jitter", SIGMA_PER_MEDIAN_DEVIATION * roughness / np.sqrt(70)
    is_moving = np.abs(speed) > MOVING * np.percentile(np.abs(speed), 98)
    is_moving &= (time_ns > time_ns[0] + window_s * NS_PER_S) & (
        time_ns < time_ns[-1] - window_s * NS_PER_S
    )
    if min(np.count_nonzero(is_moving & (side * speed > 0)) for side in (-1, 1)) < FEWEST_MOVING:
        return
    acceleration = rate_of(time_ns, speed, window_s / 2)

    def fitted(wanted: Float64Array, *terms: Float64Array) -> tuple[float, list[float]]:
        design = np.column_stack([np.sign(speed), speed, np.ones(len(speed)), *terms])[is_moving]
        solution = np.linalg.lstsq(design, wanted[is_moving])[0]
        return float(np.std(design @ solution - wanted[is_moving])), solution.tolist()

    if "effort" in steady:
        position = steady.get("position", np.zeros_like(speed))
        sag = ((position - position.mean()) ** power for power in (1, 2, 3))
        friction, _, gravity, inertia, *_ = fitted(steady["effort"], acceleration, *sag)[1]
        yield from {"friction": friction, "gravity": gravity, "inertia": inertia}.items()
    if {"command", "position"} <= steady.keys():
        load = steady.get("effort", acceleration)
        misfit, (play, lag, *_) = fitted(steady["command"] - steady["position"], load)
        # A servo trails by its speed, but a delay on the way shifts the whole command.
        late = resample(time_ns, steady["command"], time_ns - to_ns(lag))
        other_misfit, (other_play, rest, *_) = fitted(late - steady["position"], load)
        if other_misfit < misfit:
            play, lag = other_play, lag + rest
        yield from {"backlash": 2 * play, "lag": lag}.items()

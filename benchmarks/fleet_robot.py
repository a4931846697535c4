"""A made-up three-joint arm on two feet that repeats one cycle, with faults to order."""

from dataclasses import dataclass, replace
from itertools import accumulate

import numpy as np
import pyarrow as pa

from regrasp.core.records import LOG_TIME, STAMP, Episode, Log
from regrasp.core.roles import Role
from regrasp_fleet.cycles import Cycle
from regrasp_fleet.measures import measure

RATE_HZ, PERIOD_S = 100, 20
FIRST_NS = 1_767_261_600 * 10**9
WAYPOINTS = np.array(
    [[0, 0, 0], [0.8, 0.3, -0.2], [0.8, -0.4, 0.5], [-0.5, 0.2, 0.9], [0.1, 0.6, 0.2], [0, 0, 0]]
)
SPREAD_RAD = 0.004


@dataclass(frozen=True)
class Condition:
    """Wear is that of the first joint. A deviation is in units of the usual spread."""

    program: int = 0
    payload: float = 1.0
    delay_s: float = 0.0
    deviation: float = 0.0
    backlash: float = 0.002
    friction: float = 1.0
    lag: float = 0.02
    jitter: float = 1e-4
    asymmetry: float = 0.0
    heat: float = 0.0
    shaking: float = 0.0


HEALTHY = Condition()


def commands(condition: Condition, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    pauses_s = 0.4 + random.normal(0, 0.02, 5)
    pauses_s[random.integers(5)] += condition.delay_s
    starts_s = np.cumsum(pauses_s) + 1.2 * np.arange(5)
    time_s = np.arange(0, starts_s[-1] + 1.6, 1 / RATE_HZ)
    shares = ((time_s[:, None] - starts_s) / 1.2).clip(0, 1)
    waypoints = np.roll(WAYPOINTS, condition.program, axis=1) + random.normal(0, SPREAD_RAD, (6, 3))
    aside = random.normal(size=3)
    waypoints[random.integers(1, 5)] += (
        condition.deviation * SPREAD_RAD * np.sqrt(3) * aside / np.linalg.norm(aside)
    )
    return time_s, waypoints[0] + shares**3 * (10 - 15 * shares + 6 * shares**2) @ np.diff(
        waypoints, axis=0
    )


def cycle_log(number: int, condition: Condition = HEALTHY, seed: int = 0) -> Log:
    random = np.random.default_rng([seed, number])
    time_s, wanted = commands(condition, random)
    columns = {}
    for joint, command in enumerate(wanted.T):
        own = replace(HEALTHY, payload=condition.payload) if joint else condition
        late, play = np.interp(time_s - own.lag, time_s, command), own.backlash / 2
        position = np.array(
            [*accumulate(late, lambda at, to, play=play: min(max(at, to - play), to + play))]
        )
        speed = np.gradient(position, time_s)
        load = own.payload * (
            0.8 * np.gradient(np.gradient(late, time_s), time_s) + 3 * np.cos(position)
        )
        effort = load + 0.5 * speed + own.friction * np.tanh(speed / 0.01)
        warmth = (
            22 + 1.2 * np.mean(effort**2) * (1 - np.exp(-(number + 1) * PERIOD_S / 600)) + own.heat
        )
        noises = random.normal(0, 1, (4, len(time_s)))
        columns |= {
            f"joint{joint}_target": command,
            f"joint{joint}_position": position + own.jitter * noises[0],
            f"joint{joint}_velocity": speed + 0.003 * noises[1],
            f"joint{joint}_effort": effort + 0.05 * noises[2],
            f"joint{joint}_temperature": warmth + random.normal(0, 0.2) + 0.1 * noises[3],
        }
    tone = np.sin(2 * np.pi * random.uniform(10, 45) * time_s)
    columns["accel_x"] = random.normal(0, 0.05, len(time_s)) + condition.shaking * tone
    for side, offset, sign in (("left", 0, 1), ("right", 0.5, -1)):
        stance = 0.6 * (1 + sign * condition.asymmetry / 2) + random.normal(0, 0.008)
        columns[f"{side}_foot"] = 300.0 * ((time_s / 1.1 + offset) % 1 < stance) + random.normal(
            0, 1, len(time_s)
        )
    time_ns = FIRST_NS + number * PERIOD_S * 10**9 + np.arange(len(time_s)) * 10**9 // RATE_HZ
    table = pa.table({LOG_TIME: time_ns, STAMP: time_ns, **columns})
    return Log(
        f"cycle-{number:04}.csv",
        "csv",
        {"table": table},
        {"table": "table"},
        {"table": Role.SIGNAL},
    )


def cycle_of(log: Log, span: tuple[int, int] | None = None, is_good: bool = True) -> Cycle:
    span = span or log.span_ns
    episode = Episode(f"{log.name} {span[0]}", log.name, log.name, *span, "", "train")
    return Cycle(episode, "arm", "", is_good, *measure(log, episode, lambda stream: iter(())))

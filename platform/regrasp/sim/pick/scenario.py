"""Records an attempt under a scripted supervisor, who knows the cause but often chooses badly."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from regrasp.arrays import NS_PER_S
from regrasp.records import Label
from regrasp.sim.days import Day
from regrasp.sim.pick import topics
from regrasp.sim.pick.attempt import Attempt, Trace
from regrasp.sim.pick.cell import TICK_S
from regrasp.sim.pick.conditions import draw_conditions
from regrasp.sim.pick.controller import RECOVERIES
from regrasp.sim.pick.tactile import taxel_forces
from regrasp.sim.recorder import Recorder
from regrasp.sim.scenarios import Recording

REMEDIES = {
    "weak_grip": "grip_harder",
    "wet_surface": "slow_down",
    "off_centre_mass": "regrasp",
    "missed_grasp": "pick_again",
}
GUESSING = 0.5
"""The share of attempts in which the supervisor takes any recovery, whatever the cause."""
REACTION_S = (0.18, 0.3)


@dataclass(frozen=True)
class ScriptedSupervisor:
    """Answers a failure after a reaction time, with the recovery that it has for that cause."""

    choices: Mapping[str, str]
    reaction_s: float

    def __call__(self, attempt: Attempt) -> str | None:
        failure = attempt.referee.failure
        if failure is None or (attempt.tick - failure.tick) * TICK_S < self.reaction_s:
            return None
        return self.choices[failure.cause]


def record(seed: int, index: int) -> Recording:
    """Simulate one pick and place."""
    random = np.random.default_rng(np.random.SeedSequence(seed, spawn_key=[index]))
    day = Day.of_episode(index)
    conditions = draw_conditions(seed, index, random)
    guesses = dict.fromkeys(REMEDIES, RECOVERIES[random.integers(len(RECOVERIES))])
    choices = guesses if random.random() < GUESSING else REMEDIES
    attempt = Attempt(conditions, random, day.light)
    trace = attempt.run(ScriptedSupervisor(choices, random.uniform(*REACTION_S)))

    elapsed_ns = np.arange(len(trace.states), dtype=np.int64) * round(TICK_S * NS_PER_S)
    stamps_ns = day.start_ns(index, random) + elapsed_ns
    recorder = Recorder(day, random)
    topics.publish_mounts(recorder, attempt.cell.model, stamps_ns)
    topics.publish_joints(recorder, trace, stamps_ns)
    topics.publish_wrist(recorder, trace, stamps_ns)
    topics.publish_touch(recorder, taxel_forces(trace.states, conditions, random), stamps_ns)
    topics.publish_camera(recorder, trace, stamps_ns)

    # Labels are in receive time. Each tick gets the time when its first message can have arrived.
    times_ns = (stamps_ns + round(day.latency_s * NS_PER_S)).tolist()
    times_ns[0] = recorder.first_arrival_ns
    labels = (
        Label("group", day.morning.date().isoformat()),
        Label("origin", "simulated"),
        Label("object", conditions.item.name),
        Label("condition", conditions.name),
        *_phases(trace, times_ns),
        *_events(trace, times_ns),
        Label("outcome", _outcome(trace.succeeded)),
    )
    return Recording(recorder.finish(), labels)


def _phases(trace: Trace, times_ns: list[int]) -> Iterator[Label]:
    for phase, run in groupby(range(len(times_ns)), key=trace.phases.__getitem__):
        ticks = list(run)
        yield Label("phase", phase, times_ns[ticks[0]], times_ns[ticks[-1]])


def _events(trace: Trace, times_ns: list[int]) -> Iterator[Label]:
    if failure := trace.failure:
        # It lasts until it is put right, so that its aftermath is not taken for clean work.
        last_tick = trace.recovery.end_tick if trace.recovery and trace.succeeded else -1
        yield Label("failure", failure.cause, times_ns[failure.tick], times_ns[last_tick])
        yield Label("severity", _severity(trace))
    if recovery := trace.recovery:
        end_ns = times_ns[recovery.end_tick]
        yield Label("recovery", recovery.name, times_ns[recovery.start_tick], end_ns)
        yield Label("recovery_outcome", _outcome(recovery.worked), end_ns, end_ns)


def _severity(trace: Trace) -> str:
    if trace.crushed:
        return "critical"
    return "minor" if trace.succeeded else "major"


def _outcome(succeeded: bool) -> str:
    return "success" if succeeded else "failure"

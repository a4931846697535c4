"""Set up one attempt of any scenario, and run it in closed loop under any policy."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import lru_cache

import numpy as np

from regrasp.core.errors import UsageError, list_choices
from regrasp.core.labels.kinds import UNKNOWN_CAUSE
from regrasp.core.records import Label
from regrasp.core.units import NS_PER_S
from regrasp_sim.bus import Bus, write_mcap
from regrasp_sim.fitted import apply_friction, fitted_sensors
from regrasp_sim.policy import DECISION_S, GIVE_UP, RETRY, Decision, Policy, ReferencePolicy
from regrasp_sim.rollouts import EventLog, Rollout, SimulatedLog
from regrasp_sim.scenarios import WorldBuilder, load_scenario, naming_errors_of
from regrasp_sim.seeding import Case, Day, ParameterSampler
from regrasp_sim.world import World

MOST_RECOVERIES = 3
"""In one attempt. Further ones are ignored."""
SAFETY_CHECK_S = 0.1

NOMINAL_PER_CAUSE = 0.5
"""So a third of the attempts for training are set up to go well."""
MOST_DRAWS = 50
REMEMBERED_CASES = 4096


class Attendant(ABC):
    """Stands beside the robot, so unlike a policy it has the bus itself and sees the world."""

    @abstractmethod
    def decide(self, world: World, bus: Bus, time_ns: int) -> Decision | None:
        """Called as often as a policy is asked."""


def rollout(
    case: Case, policy: Policy | ReferencePolicy | Attendant, record: bool = False
) -> Rollout:
    """Run an attempt to its end. Recording it changes nothing about how it goes."""
    with naming_errors_of(case.scenario):
        attempt = RolloutRunner(case, policy, record)
        while attempt.step():
            pass
        return attempt.result()


def rollout_until_decided(case: Case, policy: ReferencePolicy) -> Rollout:
    """Run an attempt only until it is known whether it succeeds and whether it is safe."""
    with naming_errors_of(case.scenario):
        attempt, limits = RolloutRunner(case, policy), load_scenario(case.scenario).limits
        checked_s = 0.0
        while attempt.step():
            if attempt.world.time_s - checked_s >= SAFETY_CHECK_S:
                checked_s = attempt.world.time_s
                if attempt.world.meter.read().violations(limits):
                    break
        return attempt.result()


class RolloutRunner:
    """A rollout, one tick at a time."""

    def __init__(
        self, case: Case, policy: Policy | ReferencePolicy | Attendant, record: bool = False
    ) -> None:
        self.world, self._tags = set_up(case)
        self._case = case
        self._scenario = load_scenario(case.scenario)
        self._policy = Supervisor(policy) if isinstance(policy, ReferencePolicy) else policy
        self._record = record
        self._day = Day.of(case)
        self._start_ns = self._day.start_ns(case)
        self._tick_ns = round(self.world.tick_s * NS_PER_S)
        self._ticks_per_decision = max(round(DECISION_S / self.world.tick_s), 1)
        needs_messages = record or not isinstance(policy, ReferencePolicy)
        sensors = self.world.sensors(self._day.light) if needs_messages else []
        if sensors and case.fit:
            sensors = fitted_sensors(self.world, sensors, case.fit)
        self._bus = Bus(sensors, self.world.tick_s, self._day, case.random("sensors"))
        self._events = EventLog(counts_relapses=not self._scenario.remedies)
        self._motion: Iterator[list[float]] = iter(())
        self._gave_up = False
        self._branch_state: bytes | None = None

    def step(self) -> bool:
        """Advance the world, publish, and ask the policy. False once the attempt is over."""
        if not self.world.tick(next(self._motion, None)):
            return False
        self._events.note(self.world)
        tick = self._events.tick
        time_ns = self._start_ns + tick * self._tick_ns
        self._bus.send(tick, time_ns)
        if not self._gave_up and (decision := self._ask(tick, time_ns)):
            self._carry_out(decision)
        return True

    def result(self) -> Rollout:
        world, events = self.world, self._events
        safety = world.meter.read()
        violations = safety.violations(self._scenario.limits)
        finished = bool(world.finished) and not self._gave_up
        recoveries = ((span.start * world.tick_s, span.recovery) for span in events.recoveries)
        return Rollout(
            case=self._case,
            finished=finished,
            safety=safety,
            violations=violations,
            cause=events.cause,
            recoveries=tuple(recoveries),
            gave_up=self._gave_up,
            tags={**self._tags, **self._day.tags},
            duration_s=world.time_s,
            branch_state=self._branch_state,
            recording=self._recording(finished, not violations) if self._record else None,
        )

    def _ask(self, tick: int, time_ns: int) -> Decision | None:
        if isinstance(self._policy, Supervisor):
            return self._policy.decide(self.world)
        if tick % self._ticks_per_decision:
            return None
        if isinstance(self._policy, Attendant):
            return self._policy.decide(self.world, self._bus, time_ns)
        for message in self._bus.arrived(time_ns):
            self._policy.receive(message)
        return self._policy.decide(time_ns, self.world.recovering)

    def _carry_out(self, decision: Decision) -> None:
        name, known = decision.recovery, (*self._scenario.recoveries, RETRY, GIVE_UP)
        if name not in known:
            raise UsageError(
                f'The scenario {self._case.scenario} has no recovery "{name}". '
                f"It has: {list_choices(name, known)}."
            )
        if name == GIVE_UP:
            self._gave_up, self._motion = True, iter(())
            self.world.halt()
            return
        if name != self.world.recovering:
            if len(self._events.recoveries) == MOST_RECOVERIES:
                return
            self._motion = iter(())
            self._branch_state = self._branch_state or self.world.saved_state()
            self._events.begin_recovery(name)
            self.world.recover(name)
        if decision.motion is not None:
            self._motion = self._commands(np.asarray(decision.motion), decision.step_s)

    def _commands(self, motion: np.ndarray, step_s: float) -> Iterator[list[float]]:
        """The row that is in force at each tick."""
        commands = self.world.commands
        if motion.shape[1:] != (len(commands),) or not np.isfinite(motion).all() or not step_s > 0:
            raise UsageError(
                f"A motion of shape {motion.shape}, with steps of {step_s} s, cannot be followed. "
                f"It needs steps above 0 s, and rows of finite values for: {', '.join(commands)}."
            )
        ticks = max(round(len(motion) * step_s / self.world.tick_s), 1)
        return (motion[tick * len(motion) // ticks].tolist() for tick in range(ticks))

    def _recording(self, finished: bool, safe: bool) -> SimulatedLog:
        topics = self._bus.topics
        first_ns = min(topic.arrivals_ns[0] for topic in topics)
        last_ns = max(topic.arrivals_ns[-1] for topic in topics)
        received_ns = self._start_ns + round(self._day.latency_s * NS_PER_S)

        def time_ns(tick: int) -> int:
            """Labels are in receive time: when a tick's first message can have arrived."""
            return min(max(received_ns + tick * self._tick_ns, first_ns), last_ns)

        labels = (
            Label("group", self._day.morning.date().isoformat()),
            Label("origin", "simulated"),
            *(Label(kind, value) for kind, value in self.world.labels.items()),
            *self._events.labels(time_ns, finished and safe, safe),
        )
        cameras = tuple(topic.sensor.stream for topic in topics if topic.is_image)
        return SimulatedLog(write_mcap(topics), labels, cameras, self.world.commands)


def require_same_robot(
    scenario: str, streams: Collection[str], recoveries: Collection[str]
) -> tuple[list[str], tuple[str, ...]]:
    """Refuse a model with streams or recoveries that the robot lacks.

    Returns all the robot's streams, and its commands.
    """
    with naming_errors_of(scenario):
        world, _ = set_up(Case(scenario, 0, 0))
        published = [sensor.stream for sensor in world.sensors(light=1)]
    foreign = set(streams) - set(published)
    foreign |= set(recoveries) - {*load_scenario(scenario).recoveries, RETRY}
    if foreign:
        raise UsageError(
            f"The model was not trained on the robot of {scenario}, which has no "
            f"{', '.join(sorted(foreign))}. Train one on `regrasp simulate {scenario} OUT`."
        )
    return published, world.commands


def set_up(case: Case) -> tuple[World, dict[str, float]]:
    """A fresh world and its tags, the same for every policy."""
    disturbed = replace(case, undisturbed=False)
    build = load_scenario(case.scenario).build
    return _build(case, _first_failing_draw(disturbed, build) if case.pool.always_fails else 0)


def _build(case: Case, draw: int) -> tuple[World, dict[str, float]]:
    sampler = ParameterSampler(case.random("world", draw), case.pool)
    cause = cause_of(case)
    world = load_scenario(case.scenario).build(cause, sampler)
    if case.fit:
        apply_friction(world, case.fit, sampler.tags.get("wear", 1))
    world.labels["condition"] = cause or "nominal"
    return world, sampler.tags


def cause_of(case: Case) -> str | None:
    """Each round of attempts deals the scenario's deck in shuffled order, so a few hold it all."""
    if case.undisturbed:
        return None
    causes: list[str | None] = [*load_scenario(case.scenario).deck]
    if not case.pool.always_fails:
        causes += [None] * round(NOMINAL_PER_CAUSE * len(causes))
    round_number, place = divmod(case.index, len(causes))
    shuffled = Case(case.scenario, case.seed, round_number, case.pool).random("deck")
    return causes[int(shuffled.permutation(len(causes))[place])]


@lru_cache(REMEMBERED_CASES)
def _first_failing_draw(case: Case, _build_in_use: WorldBuilder) -> int:
    """Conditions only make a failure likely, so draw anew until a run with no policy fails.

    The builder is a part of the cache's key, since a scenario's file may be edited meanwhile.
    """
    for draw in range(MOST_DRAWS):
        world, _ = _build(case, draw)
        while world.tick():
            if world.failure and world.failure != UNKNOWN_CAUSE:
                return draw
    raise UsageError(
        f'The fault "{cause_of(case)}" got the robot of {case.scenario} into no trouble in '
        f"{MOST_DRAWS} attempts. Make it harsher or earlier, or make `in_trouble` notice it."
    )


class Supervisor:
    """Runs a reference policy through one attempt."""

    def __init__(self, reference: ReferencePolicy) -> None:
        self._reference = reference
        self._noticed: tuple[float, str] | None = None
        self._tried: list[str] = []

    def decide(self, world: World) -> Decision | None:
        """Call this at every tick."""
        if self._noticed is None:
            if world.failure and world.recovering is None:
                self._noticed = world.time_s, world.failure
            return None
        onset_s, cause = self._noticed
        if world.time_s - onset_s < self._reference.reaction_s:
            return None
        self._noticed = None
        if not (choice := self._reference.choose(cause, self._tried)):
            return None
        self._tried.append(choice)
        return Decision(choice)

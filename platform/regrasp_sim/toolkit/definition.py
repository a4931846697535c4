"""Make a scenario of a plant, a controller, faults and recoveries, and run its attempts."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from functools import partial
from itertools import islice

import numpy as np
from numpy.typing import ArrayLike

from regrasp.core.errors import UsageError
from regrasp.core.labels.kinds import NO_FAILURE, UNKNOWN_CAUSE
from regrasp.evaluation.scenario_files import SCENARIO_NAME
from regrasp.profile.model import SafetySettings
from regrasp_sim.policy import GIVE_UP, RETRY
from regrasp_sim.scenarios import Scenario
from regrasp_sim.seeding import ParameterSampler
from regrasp_sim.sensors import SimulatedSensor
from regrasp_sim.toolkit.controller import Controller, Recovery
from regrasp_sim.toolkit.faults import Fault, wait
from regrasp_sim.toolkit.plant import Plant
from regrasp_sim.toolkit.safety import SafetyWatch
from regrasp_sim.toolkit.sensors import Sensor, Usual
from regrasp_sim.toolkit.simulation import Simulation
from regrasp_sim.toolkit.variation import Range, Variation
from regrasp_sim.world import HALT_S, Plan, World

SETTING_S = 0.5
"""How long a recovery is taken to last if it only changes a setting."""
LONGEST_S, MOST_RECOVERY_KINDS, MOST_ODDS = 600, 32, 100
RESERVED = (
    NO_FAILURE,
    UNKNOWN_CAUSE,
    GIVE_UP,
    "nominal",
    "model",
    "forest",
    "expert",
    "best_fixed",
)


def make_scenario(
    name: str,
    *,
    plant: Plant,
    controller: Callable[[Simulation], Controller],
    faults: Mapping[str, Fault],
    recoveries: Sequence[Recovery] | Mapping[str, Recovery],
    limits: SafetySettings,
    time_limit_s: float,
    sensors: Sequence[Sensor] = (Usual(),),
    watch: SafetyWatch = SafetyWatch(),  # noqa: B008
    variation: Variation = Variation(),  # noqa: B008
    reaction_s: float = 0.2,
    learn_motions: bool = False,
) -> Scenario:
    """A scenario, which a file or an entry point of `regrasp.scenarios` then registers.

    `faults` are by the name of their cause, and a recovery is called as its function is. Nothing
    says which recovery suits which fault: regrasp tries them all. The reference policies answer
    `reaction_s` after a failure's onset. With `learn_motions` models learn the actions too.
    """
    if not isinstance(recoveries, Mapping):
        recoveries = {getattr(recovery, "__name__", ""): recovery for recovery in recoveries}
    _check_names(name, faults, recoveries)
    if not isinstance(plant, Plant):
        raise UsageError(f"{name}: the plant must be a ModelFile(...) or a GymEnvironment(...).")
    for cause, fault in faults.items():
        _check_ranges(f"{name}, {cause}", fault)
    _check_ranges(f"{name}, variation", variation)
    if not 0 < time_limit_s <= LONGEST_S or not 0 <= reaction_s < time_limit_s:
        raise UsageError(
            f"{name}: time_limit_s must lie between 0 and {LONGEST_S}, and reaction_s below it."
        )
    if not all(1 <= fault.odds <= MOST_ODDS for fault in faults.values()):
        raise UsageError(f"{name}: the odds of a fault must be from 1 to {MOST_ODDS}.")
    parts = plant, controller, faults, recoveries, time_limit_s, sensors, watch, variation
    build = partial(ControlledWorld, Definition(*parts, learn_motions))
    deck = tuple(cause for cause, fault in faults.items() for _ in range(fault.odds))
    kinds = tuple(kind for kind in recoveries if kind != RETRY)
    return Scenario(name, build, deck, kinds, reaction_s, limits)


def _check_names(name: str, faults: Iterable[str], recoveries: Mapping[str, Recovery]) -> None:
    for word in (name, *faults, *recoveries):
        if not SCENARIO_NAME.fullmatch(word) or (word in RESERVED and word is not name):
            raise UsageError(
                f'{name}: "{word}" cannot name a scenario, a fault or a recovery. Begin with a '
                f"letter, use a to z, digits and _, and avoid: {', '.join(RESERVED)}."
            )
    if not faults or not 1 <= len(set(recoveries) - {RETRY}) <= MOST_RECOVERY_KINDS:
        raise UsageError(
            f"{name}: needs a fault, and from 1 to {MOST_RECOVERY_KINDS} recoveries beside {RETRY}."
        )


def _check_ranges(owner: str, drawn: Fault | Variation) -> None:
    for field in fields(drawn):
        span = getattr(drawn, field.name)
        is_range = span is not None and field.type in (Range, Range | None)
        if is_range and not (np.shape(span) == (2,) and span[0] <= span[1]):
            raise UsageError(
                f"{owner}: {field.name} is {span}. Give a range, as (lowest, highest)."
            )


@dataclass(frozen=True)
class Definition:
    plant: Plant
    controller: Callable[[Simulation], Controller]
    faults: Mapping[str, Fault]
    recoveries: Mapping[str, Recovery]
    time_limit_s: float
    sensors: Sequence[Sensor]
    watch: SafetyWatch
    variation: Variation
    learn_motions: bool


class ControlledWorld(World):
    """An attempt of such a scenario. Until its fault starts it equals its undisturbed twin."""

    def __init__(
        self, definition: Definition, cause: str | None, sampler: ParameterSampler
    ) -> None:
        timing = ParameterSampler(sampler.random.spawn(1)[0], sampler.pool)
        self._sim = sim = Simulation(definition.plant, sampler, definition.sensors)
        super().__init__(sim.step_s, definition.time_limit_s)
        self.model, self.data, self.labels = sim.model, sim.data, sim.labels
        if definition.learn_motions:
            self.commands = tuple(f"/action:data.{place}" for place in range(len(sim.action)))
        definition.variation.apply(sim)
        sim.forward()
        self._controller = definition.controller(sim)
        sim.forward()
        self._recoveries = definition.recoveries
        self._measure = definition.watch.attach(sim, self.meter)
        self._action: ArrayLike = sim.action
        self._cause, self._has_ended = UNKNOWN_CAUSE, False
        self._fault: Iterator[None] = iter(())
        if cause:
            fault = definition.faults[cause]
            sampler.tags["after_s"] = timing.draw("after_s", *fault.after_s)
            self._fault = self._course_of(cause, fault, sampler.tags["after_s"])
        self._task = self._resume()

    @property
    def finished(self) -> bool:
        return bool(self._controller.is_done())

    def sensors(self, light: float) -> list[SimulatedSensor]:
        return self._sim.published(light)

    def halt(self) -> None:
        super().halt()
        stopping = (self._controller.stop() for _ in self._controller.steps(HALT_S))
        self._task = self._acting(stopping, "stopped")

    def _course_of(self, cause: str, fault: Fault, after_s: float) -> Iterator[None]:
        while fault.when and not fault.when(self._controller):
            yield
        if after_s > 0:
            yield from wait(self._sim, after_s)
        self._cause = cause
        try:
            yield from fault.run(self._sim) or ()
        except UsageError as error:
            raise UsageError(f'The fault "{cause}" cannot happen. {error}') from error

    def _begin(self, recovery: str) -> Plan:
        actions = (
            self._recoveries[recovery](self._controller) if recovery in self._recoveries else None
        )
        return self._acting(self._controller.carry_on(SETTING_S) if actions is None else actions)

    def _follow(self, command: Sequence[float]) -> None:
        self._action = command

    def _resume(self) -> Plan:
        return self._acting(self._controller.carry_on(LONGEST_S))

    def _acting(self, actions: Iterable[ArrayLike], phase: str | None = None) -> Plan:
        """It asks for an action only once it is known that the attempt goes on."""
        controller, remaining = self._controller, iter(actions)
        while not (self._has_ended or controller.is_done() or controller.is_lost()):
            if not (following := list(islice(remaining, 1))):
                return
            self._action = following[0]
            yield phase or controller.phase

    def _advance(self) -> None:
        next(self._fault, None)
        self._has_ended |= not self._sim.step(self._action)
        self._measure()
        self.failure = self._cause if self._controller.in_trouble() else None

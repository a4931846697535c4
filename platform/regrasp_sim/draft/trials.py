"""Run a draft's own controller, and note what an attempt comes to."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from regrasp.core.arrays import Float64Array
from regrasp.engine.plugins import Plugin
from regrasp.evaluation.closed_loop import Safety
from regrasp_sim.draft.text import Draft
from regrasp_sim.seeding import CasePool, ParameterSampler
from regrasp_sim.toolkit import Limits, ModelFile, SafetyWatch, Simulation, make_scenario
from regrasp_sim.toolkit.faults import Fault
from regrasp_sim.toolkit.parts import is_unmounted, names_of

LONGEST_S = 4.0
ANSWER_S = 0.3
"""So long after trouble begins, a recovery could have taken hold."""
FALLING_S, FALLEN_DEG = 1.0, 30
CAUSE = "tried"


@dataclass(frozen=True)
class Trial:
    errors: Float64Array
    """The worst of each servo."""
    safety: Safety
    """Up to the time at which a recovery could have taken hold."""
    touching: frozenset[str]
    """The robot's bodies that met the scene."""
    had_trouble: bool
    fell: bool


class Bench:
    """It takes the plant apart from the draft's text, so that the model is loaded once."""

    def __init__(self, draft: Draft, plant: ModelFile) -> None:
        self._draft, self._plant = draft, plant
        self._module = Plugin(f"{draft.name}.py:", draft.text().encode()).module()
        model = plant.model
        root = model.body_rootid[names_of(model, "body").index(draft.body)]
        upright = names_of(model, "body")[root] if is_unmounted(model, root) else None
        self._watch = SafetyWatch(upright=upright)

    def run(self, attempts: int, fault: Fault | None = None) -> Iterator[Trial]:
        """Undisturbed attempts get the wider ranges of evaluation."""
        pool = CasePool.TRAINING if fault else CasePool.EVALUATION
        for seed in range(attempts):
            yield self._attempt(fault, ParameterSampler(np.random.default_rng(seed), pool))

    def _attempt(self, fault: Fault | None, sampler: ParameterSampler) -> Trial:
        made: list[Any] = []

        def controller(sim: Simulation) -> Any:
            made.append(self._module.Tour(sim))
            return made[0]

        scenario = make_scenario(
            self._draft.name,
            plant=self._plant,
            controller=controller,
            faults={CAUSE: fault or next(iter(self._draft.faults.values()))},
            recoveries=[self._module.slow_down],
            limits=Limits(),
            time_limit_s=LONGEST_S,
            watch=self._watch,
        )
        world, [tour] = scenario.build(CAUSE if fault else None, sampler), made
        errors, touching, onset_s = np.zeros(len(self._draft.servos)), set(), np.inf
        while world.tick() and world.time_s < onset_s + ANSWER_S:
            errors = np.maximum(errors, np.abs(tour.error()))
            touching |= _bodies_touching(tour.sim)
            if world.failure == CAUSE:
                onset_s = min(onset_s, world.time_s)
        safety, names = world.meter.read(), names_of(world.model, "body")
        while self._watch.upright and world.time_s < min(onset_s + FALLING_S, LONGEST_S):
            if not world.tick():
                break
        fell = bool(self._watch.upright) and world.meter.read().tilt_deg > FALLEN_DEG
        touched = frozenset(names[body] for body in touching)
        return Trial(errors, safety, touched, bool(np.isfinite(onset_s)), fell)


def _bodies_touching(sim: Simulation) -> set[int]:
    bodies, others = sim.model.geom_bodyid[[sim.contacts.geoms, sim.contacts.others]]
    return set(bodies[sim.is_robot[bodies] & ~sim.is_robot[others]].tolist())

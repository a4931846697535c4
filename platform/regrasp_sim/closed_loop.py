"""Let a model supervise simulated attempts, through the runtime that a robot would use."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from regrasp.core.errors import UsageError, list_choices
from regrasp.core.progress import track
from regrasp.core.units import NS_PER_S
from regrasp.engine import compute
from regrasp.evaluation.closed_loop import RolloutOptions
from regrasp_runtime.responder import CALL_FOR_HELP
from regrasp_runtime.runtime import Runtime
from regrasp_sim.policy import GIVE_UP, RETRY, Decision, Message
from regrasp_sim.references import references
from regrasp_sim.rollouts import Rollout
from regrasp_sim.runner import RolloutRunner, rollout, rollout_until_decided
from regrasp_sim.scenarios import load_scenario
from regrasp_sim.seeding import Case, CasePool
from regrasp_sim.simulate import check_request

if TYPE_CHECKING:
    from regrasp.models.model import Model

ATTEMPTS_PER_TASK = 5


@dataclass
class ModelPolicy:
    """Passes a simulated robot's messages to a runtime, and its answers back."""

    runtime: Runtime
    options: RolloutOptions
    step_s: float

    def receive(self, message: Message) -> None:
        if any(fnmatchcase(message.stream, pattern) for pattern in self.options.without):
            return
        if message.pixels is None:
            values = dict(zip(message.channels, message.values.tolist(), strict=True))
            self.runtime.receive(message.stream, message.log_time_ns, values)
        else:
            pixels = np.zeros_like(message.pixels) if self.options.blinded else message.pixels
            self.runtime.see(message.stream, message.log_time_ns, pixels)

    def decide(self, time_ns: int, recovering: str | None) -> Decision | None:
        self.runtime.advance(time_ns)
        response = self.runtime.respond(recovering, with_motion=self.options.with_motion)
        if response is None:
            return None
        name = GIVE_UP if response.recovery == CALL_FOR_HELP else response.recovery
        return Decision(name, response.motion, self.step_s)


def cases_for(scenario: str, attempts: int, seed: int, pool: CasePool) -> list[Case]:
    check_request(scenario, attempts, seed)
    return [Case(scenario, seed, index, pool) for index in range(attempts)]


def run_model(model: "Model", cases: Sequence[Case], options: RolloutOptions) -> Iterator[Rollout]:
    """The attempts under the model, in order."""
    from regrasp.align.grid import grid_steps
    from regrasp.models.export import export_files

    _require_same_robot(model, cases[0], options)
    step_s = grid_steps(model.profile)[0] / NS_PER_S
    work = partial(_under_model, export_files(model), options, step_s)
    tasks = [cases[at : at + ATTEMPTS_PER_TASK] for at in range(0, len(cases), ATTEMPTS_PER_TASK)]
    for rollouts in track(compute.spread(work, tasks), "Trying the model", len(tasks)):
        yield from rollouts


def run_references(cases: Sequence[Case]) -> dict[str, list[Rollout]]:
    """The same attempts under each reference policy."""
    by_case = list(track(compute.spread(_under_references, cases), "Trying the others", len(cases)))
    return {name: [rollouts[name] for rollouts in by_case] for name in by_case[0]}


def _under_model(
    files: Mapping[str, bytes], options: RolloutOptions, step_s: float, cases: Sequence[Case]
) -> list[Rollout]:
    runtime, rollouts = Runtime(files), []
    for case in cases:
        runtime.reset()
        policy = ModelPolicy(runtime, options, step_s)
        rollouts.append(rollout(case, policy, record=bool(options.save)))
    return rollouts


def _under_references(case: Case) -> dict[str, Rollout]:
    policies = references(load_scenario(case.scenario))
    return {name: rollout_until_decided(case, policy) for name, policy in policies.items()}


def _require_same_robot(model: "Model", case: Case, options: RolloutOptions) -> None:
    scenario = load_scenario(case.scenario)
    world = RolloutRunner(Case(case.scenario, 0, 0), references(scenario)["none"]).world
    streams = [sensor.stream for sensor in world.sensors(light=1)]
    foreign = {name.rpartition(":")[0] for name in model.channels} - set(streams)
    foreign |= set(model.recoveries.names) - {*scenario.recoveries, RETRY}
    if foreign:
        raise UsageError(
            f"The model was not trained on the robot of {case.scenario}, which has no "
            f"{', '.join(sorted(foreign))}. Train one on `regrasp simulate {case.scenario} OUT`."
        )
    for pattern in options.without:
        if not any(fnmatchcase(stream, pattern) for stream in streams):
            raise UsageError(f'No stream "{pattern}". There are: {list_choices(pattern, streams)}.')
    if options.with_motion and (not model.commands or model.commands != scenario.commands):
        raise UsageError(f"The model has learned no motion that {case.scenario} can follow.")

"""Let a model supervise simulated attempts through the robot's runtime, and score it."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import partial
from typing import TypeVar

import numpy as np

from regrasp.core.errors import UsageError, list_choices
from regrasp.core.progress import notify, track
from regrasp.core.units import NS_PER_S
from regrasp.engine import compute
from regrasp.evaluation.closed_loop import RolloutOptions
from regrasp.models.model import Model
from regrasp.profile.simulation_fit import SimulationFit
from regrasp_runtime.responder import CALL_FOR_HELP
from regrasp_runtime.runtime import Runtime
from regrasp_sim.branching import NONE, under_references
from regrasp_sim.fitted import fit_for
from regrasp_sim.policy import GIVE_UP, Decision, Message, Policy, ReferencePolicy
from regrasp_sim.rollouts import Rollout
from regrasp_sim.runner import require_same_robot, rollout, rollout_until_decided
from regrasp_sim.scores import FOREST, MODEL, ClosedLoopScores, score
from regrasp_sim.seeding import Case, CasePool
from regrasp_sim.simulate import LogFolder, check_request

CLEAN_PER_FAILING = 0.5
"""So a third of the scored attempts have no failure, as in the logs."""
ATTEMPTS_PER_TASK = 5

Result = TypeVar("Result")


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


def cases_for(
    scenario: str, attempts: int, seed: int, pool: CasePool, fit: SimulationFit | None = None
) -> list[Case]:
    check_request(scenario, attempts, seed)
    return [Case(scenario, seed, index, pool, fit=fit) for index in range(attempts)]


def run_model(
    model: Model, cases: Sequence[Case], options: RolloutOptions, called: str = "the model"
) -> Iterator[Rollout]:
    """The attempts under the model, in order."""
    return under_model(model, cases, options, partial(rollout, record=bool(options.save)), called)


def under_model(
    model: Model,
    cases: Sequence[Case],
    options: RolloutOptions,
    attempt: Callable[[Case, Policy], Result],
    called: str = "the model",
) -> Iterator[Result]:
    """What a function gives of each case and of the model as a policy, in order."""
    from regrasp.align.grid import grid_steps
    from regrasp.models.export import export_files

    if not cases:
        return
    _require_same_robot(model, cases[0], options)
    step_s = grid_steps(model.profile)[0] / NS_PER_S
    work = partial(_in_turn, export_files(model), options, step_s, attempt)
    tasks = [cases[at : at + ATTEMPTS_PER_TASK] for at in range(0, len(cases), ATTEMPTS_PER_TASK)]
    for results in track(compute.spread(work, tasks), f"Trying {called}", len(tasks)):
        yield from results


def _in_turn(
    files: Mapping[str, bytes],
    options: RolloutOptions,
    step_s: float,
    attempt: Callable[[Case, Policy], Result],
    cases: Sequence[Case],
) -> list[Result]:
    runtime, results = Runtime(files), []
    for case in cases:
        runtime.reset()
        results.append(attempt(case, ModelPolicy(runtime, options, step_s)))
    return results


def _under_references(case: Case) -> tuple[dict[str, Rollout], Rollout]:
    """The attempt under each reference policy, and its undisturbed twin under none."""
    twin = rollout_until_decided(replace(case, undisturbed=True), ReferencePolicy(reaction_s=0))
    return under_references(case), twin


def _require_same_robot(model: Model, case: Case, options: RolloutOptions) -> None:
    needed = {name.rpartition(":")[0] for name in model.channels}
    streams, commands = require_same_robot(case.scenario, needed, model.recoveries.names)
    for pattern in options.without:
        if not any(fnmatchcase(stream, pattern) for stream in streams):
            raise UsageError(f'No stream "{pattern}". There are: {list_choices(pattern, streams)}.')
    if options.with_motion and (not model.commands or model.commands != commands):
        raise UsageError(f"The model has learned no motion that {case.scenario} can follow.")


def screen(scenario: str, model: Model, attempts: int, seed: int) -> list[Rollout]:
    """The model alone, on attempts from training's ranges."""
    cases = cases_for(scenario, attempts, seed, CasePool.PRACTICE, fit_for(scenario, model.profile))
    return list(run_model(model, cases, RolloutOptions()))


def compare(
    scenario: str,
    model: Model,
    forest: Callable[[], Model | None],
    attempts: int,
    seed: int,
    options: RolloutOptions,
) -> ClosedLoopScores:
    """Run the model, its rival and the references on the same attempts.

    Attempts that are saved as logs come from training's ranges, so that no model ever learns from
    an attempt of the evaluation.
    """
    pool = CasePool.PRACTICE if options.save else CasePool.EVALUATION
    if fit := fit_for(scenario, model.profile):
        notify(f"The robot of {scenario} is fitted to {fit.release}, as the model's profile says.")
    cases = cases_for(scenario, attempts, seed, pool, fit)
    folder, own = LogFolder(options.save, scenario, fit) if options.save else None, []
    for attempt in run_model(model, cases, options):
        if folder:
            folder.add(attempt)
        own.append(replace(attempt, recording=None))
    tried = list(track(compute.spread(_under_references, cases), "Trying the others", len(cases)))
    failing = {name: [by_policy[name] for by_policy, _ in tried] for name in tried[0][0]}
    twins = [twin for _, twin in tried]
    clean = [twin for twin in twins if not twin.cause][: math.ceil(CLEAN_PER_FAILING * attempts)]
    clean_cases, unsaved = [twin.case for twin in clean], replace(options, save=None)
    failing[MODEL] = own
    undisturbed = {NONE: clean, MODEL: list(run_model(model, clean_cases, unsaved))}
    if rival := forest():
        plain = replace(unsaved, with_motion=False)
        both = list(run_model(rival, [*cases, *clean_cases], plain, "the forest"))
        failing[FOREST], undisturbed[FOREST] = both[:attempts], both[attempts:]
    return score(failing, undisturbed, twins)

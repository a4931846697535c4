"""Let a model supervise simulated attempts through the robot's runtime, and score it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import partial
from itertools import compress
from typing import TypeVar

import numpy as np

from regrasp.core.errors import UsageError, list_choices
from regrasp.core.progress import track
from regrasp.core.units import NS_PER_S
from regrasp.engine import compute
from regrasp.evaluation import intervals
from regrasp.evaluation.closed_loop import RolloutOptions, Simulator
from regrasp.evaluation.record import Estimate
from regrasp.evaluation.summary import TextTable, cell
from regrasp.models.model import Model
from regrasp_runtime.responder import CALL_FOR_HELP
from regrasp_runtime.runtime import Runtime
from regrasp_sim.policy import GIVE_UP, RETRY, Decision, Message, Policy, references
from regrasp_sim.rollouts import Rollout
from regrasp_sim.runner import require_same_robot, rollout, rollout_until_decided
from regrasp_sim.scenarios import SCENARIOS, load_scenario
from regrasp_sim.seeding import Case, CasePool
from regrasp_sim.simulate import LogFolder, check_request

ATTEMPTS_PER_TASK = 5

Score = TypeVar("Score")
Result = TypeVar("Result")
POLICIES = {
    "model": "the model",
    "none": "no recovery",
    "retry": "blind retry",
    "best_fixed": "the best fixed recovery, {}",
    "expert": "an expert who knows the cause",
}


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


def run_model(model: Model, cases: Sequence[Case], options: RolloutOptions) -> Iterator[Rollout]:
    """The attempts under the model, in order."""
    return under_model(model, cases, options, partial(rollout, record=bool(options.save)))


def under_model(
    model: Model,
    cases: Sequence[Case],
    options: RolloutOptions,
    attempt: Callable[[Case, Policy], Result],
) -> Iterator[Result]:
    """What a function gives of each case and of the model as a policy, in order."""
    from regrasp.align.grid import grid_steps
    from regrasp.models.export import export_files

    _require_same_robot(model, cases[0], options)
    step_s = grid_steps(model.profile)[0] / NS_PER_S
    work = partial(_in_turn, export_files(model), options, step_s, attempt)
    tasks = [cases[at : at + ATTEMPTS_PER_TASK] for at in range(0, len(cases), ATTEMPTS_PER_TASK)]
    for results in track(compute.spread(work, tasks), "Trying the model", len(tasks)):
        yield from results


def run_references(cases: Sequence[Case]) -> dict[str, list[Rollout]]:
    """The same attempts under each reference policy."""
    by_case = list(track(compute.spread(_under_references, cases), "Trying the others", len(cases)))
    return {name: [rollouts[name] for rollouts in by_case] for name in by_case[0]}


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


def _under_references(case: Case) -> dict[str, Rollout]:
    policies = references(load_scenario(case.scenario))
    return {name: rollout_until_decided(case, policy) for name, policy in policies.items()}


def _require_same_robot(model: Model, case: Case, options: RolloutOptions) -> None:
    scenario = load_scenario(case.scenario)
    needed = {name.rpartition(":")[0] for name in model.channels}
    streams = require_same_robot(case.scenario, needed, model.recoveries.names)
    for pattern in options.without:
        if not any(fnmatchcase(stream, pattern) for stream in streams):
            raise UsageError(f'No stream "{pattern}". There are: {list_choices(pattern, streams)}.')
    if options.with_motion and (not model.commands or model.commands != scenario.commands):
        raise UsageError(f"The model has learned no motion that {case.scenario} can follow.")


@dataclass(frozen=True)
class ClosedLoopScores:
    """Each mapping but the last is by policy. To succeed is to finish within every limit."""

    scenario: str
    attempts: int
    success: dict[str, float]
    success_intervals: dict[str, Estimate | None]
    safety_violations: dict[str, int]
    """The attempts that broke a limit."""
    best_fixed: str
    asked_for_help: int
    by_cause: dict[str, dict[str, float]]

    def tables(self) -> list[TextTable]:
        def row(policy: str) -> tuple[str, ...]:
            name, success = POLICIES[policy].format(self.best_fixed), self.success_intervals[policy]
            return name, cell(success, ".0%"), str(self.safety_violations[policy])

        by_cause = tuple(
            (cause, *map("{:.0%}".format, shares.values()))
            for cause, shares in self.by_cause.items()
        )
        title = f"Closed loop: {self.attempts} simulated attempts that each meet a failure"
        header = "policy", "success (95% interval)", "safety violations"
        causes = TextTable("Success by cause", ("cause", *POLICIES), by_cause)
        return [causes, TextTable(title, header, tuple(map(row, POLICIES)))]


def screen(scenario: str, model: Model, attempts: int, seed: int) -> list[Rollout]:
    """The model alone, on attempts from training's ranges."""
    cases = cases_for(scenario, attempts, seed, CasePool.PRACTICE)
    return list(run_model(model, cases, RolloutOptions()))


def compare(
    scenario: str, model: Model, attempts: int, seed: int, options: RolloutOptions
) -> ClosedLoopScores:
    """Run the model and the references on the same attempts.

    Attempts that are saved as logs come from training's ranges, so that no model ever learns from
    an attempt of the evaluation.
    """
    pool = CasePool.PRACTICE if options.save else CasePool.EVALUATION
    cases = cases_for(scenario, attempts, seed, pool)
    folder, rollouts = LogFolder(options.save, scenario) if options.save else None, []
    for attempt in run_model(model, cases, options):
        if folder:
            folder.add(attempt)
        rollouts.append(replace(attempt, recording=None))
    return _scores(rollouts, run_references(cases))


def _scores(model: Sequence[Rollout], others: Mapping[str, Sequence[Rollout]]) -> ClosedLoopScores:
    """The best fixed recovery is chosen on these same attempts, which favours it."""
    fixed = [name for name in others if name not in ("none", RETRY, "expert")]
    best = max(fixed, key=lambda name: _success_rate(others[name]))
    known = {**others, "model": model, "best_fixed": others[best]}
    tried = {policy: known[policy] for policy in POLICIES}
    causes = [rollout.cause for rollout in others["none"]]

    def after(cause: str, rollouts: Sequence[Rollout]) -> float:
        return _success_rate(list(compress(rollouts, [met == cause for met in causes])))

    def of_each_policy(score: Callable[[Sequence[Rollout]], Score]) -> dict[str, Score]:
        return {policy: score(rollouts) for policy, rollouts in tried.items()}

    met = sorted(set(filter(None, causes)))
    return ClosedLoopScores(
        scenario=model[0].case.scenario,
        attempts=len(model),
        success=of_each_policy(_success_rate),
        success_intervals=of_each_policy(
            lambda runs: intervals.share([run.success for run in runs])
        ),
        safety_violations=of_each_policy(lambda runs: sum(bool(run.violations) for run in runs)),
        best_fixed=best,
        asked_for_help=sum(rollout.gave_up for rollout in model),
        by_cause={cause: of_each_policy(partial(after, cause)) for cause in met},
    )


def _success_rate(rollouts: Sequence[Rollout]) -> float:
    return sum(rollout.success for rollout in rollouts) / len(rollouts)


SIMULATORS = [Simulator(name, partial(screen, name), partial(compare, name)) for name in SCENARIOS]

"""Score a model against the reference policies, and offer each scenario to regrasp's evaluation."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress

from regrasp.evaluation import intervals
from regrasp.evaluation.closed_loop import RolloutOptions, Simulator
from regrasp.evaluation.record import Estimate
from regrasp.evaluation.summary import TextTable, cell
from regrasp.models.model import Model
from regrasp_sim.closed_loop import cases_for, run_model, run_references
from regrasp_sim.folder import LogFolder
from regrasp_sim.policy import RETRY
from regrasp_sim.rollouts import Rollout
from regrasp_sim.scenarios import SCENARIOS
from regrasp_sim.seeding import CasePool

POLICIES = {
    "model": "the model",
    "none": "no recovery",
    "retry": "blind retry",
    "best_fixed": "the best fixed recovery, {}",
    "expert": "an expert who knows the cause",
}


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
        rows = [
            (
                name.format(self.best_fixed),
                cell(self.success_intervals[policy], ".0%"),
                str(self.safety_violations[policy]),
            )
            for policy, name in POLICIES.items()
        ]
        by_cause = [
            (cause, *(f"{share:.0%}" for share in shares.values()))
            for cause, shares in self.by_cause.items()
        ]
        title = f"Closed loop: {self.attempts} simulated attempts that each meet a failure"
        return [
            TextTable("Success by cause", ("cause", *POLICIES), tuple(by_cause)),
            TextTable(
                title, ("policy", "success (95% interval)", "safety violations"), tuple(rows)
            ),
        ]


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
    for rollout in run_model(model, cases, options):
        if folder:
            folder.add(rollout)
        rollouts.append(replace(rollout, recording=None))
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

    return ClosedLoopScores(
        scenario=model[0].case.scenario,
        attempts=len(model),
        success={policy: _success_rate(rollouts) for policy, rollouts in tried.items()},
        success_intervals={
            policy: intervals.share([rollout.success for rollout in rollouts])
            for policy, rollouts in tried.items()
        },
        safety_violations={
            policy: sum(bool(rollout.violations) for rollout in rollouts)
            for policy, rollouts in tried.items()
        },
        best_fixed=best,
        asked_for_help=sum(rollout.gave_up for rollout in model),
        by_cause={
            cause: {policy: after(cause, rollouts) for policy, rollouts in tried.items()}
            for cause in sorted(set(filter(None, causes)))
        },
    )


def _success_rate(rollouts: Sequence[Rollout]) -> float:
    return sum(rollout.success for rollout in rollouts) / len(rollouts)


SIMULATORS = [Simulator(name, partial(screen, name), partial(compare, name)) for name in SCENARIOS]

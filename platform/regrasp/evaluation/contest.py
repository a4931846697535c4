"""A model's attempts beside those of the reference policies."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from regrasp.evaluation import intervals
from regrasp.evaluation.closed_loop import Terms, cases_for, try_model, try_references
from regrasp.evaluation.record import Estimate
from regrasp.evaluation.summary import TextTable, cell
from regrasp.models.model import Model
from regrasp_sim.folder import LogFolder
from regrasp_sim.policy import RETRY
from regrasp_sim.rollouts import Rollout
from regrasp_sim.seeding import Space

NAMES = {
    "model": "the model",
    "none": "no recovery",
    "retry": "blind retry",
    "best_fixed": "the best fixed recovery, {}",
    "expert": "an expert who knows the cause",
}


@dataclass(frozen=True)
class ContestResult:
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
            for policy, name in NAMES.items()
        ]
        by_cause = [
            (cause, *(f"{share:.0%}" for share in shares.values()))
            for cause, shares in self.by_cause.items()
        ]
        title = f"Closed loop: {self.attempts} simulated attempts that each meet a failure"
        return [
            TextTable("Success by cause", ("cause", *NAMES), tuple(by_cause)),
            TextTable(
                title, ("policy", "success (95% interval)", "safety violations"), tuple(rows)
            ),
        ]


def contest(
    model: Model, scenario: str, attempts: int, seed: int, terms: Terms, save: Path | None = None
) -> ContestResult:
    """Run the model and the references on the same attempts.

    Attempts that are saved as logs come from training's ranges, so none that scores is learned.
    """
    cases = cases_for(scenario, attempts, seed, Space.PRACTICE if save else Space.EVALUATION)
    folder, rollouts = LogFolder(save, scenario) if save else None, []
    for rollout in try_model(model, cases, replace(terms, record=bool(save))):
        if folder:
            folder.add(rollout)
        rollouts.append(replace(rollout, recording=None))
    return rank(rollouts, try_references(cases))


def rank(model: Sequence[Rollout], others: Mapping[str, Sequence[Rollout]]) -> ContestResult:
    """The best fixed recovery is chosen on these same attempts, which favours it."""
    fixed = {name: each for name, each in others.items() if name not in ("none", RETRY, "expert")}
    best = max(fixed, key=lambda name: _share(fixed[name]))
    known = {**others, "model": model, "best_fixed": fixed[best]}
    tried = {policy: known[policy] for policy in NAMES}
    causes = [each.cause for each in others["none"]]

    def after(cause: str, rollouts: Sequence[Rollout]) -> float:
        return _share([each for each, met in zip(rollouts, causes, strict=True) if met == cause])

    return ContestResult(
        scenario=model[0].case.scenario,
        attempts=len(model),
        success={policy: _share(rollouts) for policy, rollouts in tried.items()},
        success_intervals={
            policy: intervals.share([each.success for each in rollouts])
            for policy, rollouts in tried.items()
        },
        safety_violations={
            policy: sum(bool(each.violations) for each in rollouts)
            for policy, rollouts in tried.items()
        },
        best_fixed=best,
        asked_for_help=sum(each.gave_up for each in model),
        by_cause={
            cause: {policy: after(cause, rollouts) for policy, rollouts in tried.items()}
            for cause in sorted(set(filter(None, causes)))
        },
    )


def _share(rollouts: Sequence[Rollout]) -> float:
    return sum(each.success for each in rollouts) / len(rollouts)

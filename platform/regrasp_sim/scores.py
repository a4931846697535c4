"""What each policy achieved in the same attempts, with failures and without."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import compress
from statistics import mean
from typing import TypeVar

from regrasp.evaluation import intervals
from regrasp.evaluation.record import Estimate
from regrasp.evaluation.summary import TextTable, cell
from regrasp_sim.branching import EXPERT, NONE
from regrasp_sim.policy import RETRY
from regrasp_sim.rollouts import Rollout

Score = TypeVar("Score")
MODEL, FOREST, BEST_FIXED = "model", "forest", "best_fixed"
POLICIES = {
    MODEL: "the model",
    FOREST: "a forest with its recoveries",
    NONE: "no recovery",
    RETRY: "blind retry",
    BEST_FIXED: "the best fixed recovery, {}",
    EXPERT: "the expert",
}


@dataclass(frozen=True)
class CleanScores:
    """One policy in the attempts that no fault disturbs."""

    attempts: int
    success: Estimate | None
    interrupted: int
    """The attempts in which it began a recovery or gave up, for no reason."""
    safety_violations: int
    time_lost_s: float | None


@dataclass(frozen=True)
class Lead:
    """The model's share of successes less another policy's, in the same attempts."""

    value: float
    low: float
    high: float


@dataclass(frozen=True)
class ClosedLoopScores:
    """Mappings are by policy. To succeed is to finish within every limit, with nobody's help."""

    scenario: str
    attempts: int
    """Those that meet a failure, of which all but the last two fields speak."""
    success: dict[str, float]
    success_intervals: dict[str, Estimate | None]
    lead: dict[str, Lead]
    safety_violations: dict[str, int]
    """The attempts that broke a limit."""
    asked_for_help: dict[str, int]
    finished_with_help: dict[str, int]
    time_lost_s: dict[str, float | None]
    """In its successes, the mean time beyond that of the same attempt without the fault."""
    best_fixed: str
    by_cause: dict[str, dict[str, float]]
    without_failure: dict[str, CleanScores]
    success_overall: dict[str, float]
    """In the attempts of both kinds together."""

    @property
    def names(self) -> dict[str, str]:
        return {policy: POLICIES[policy].format(self.best_fixed) for policy in self.success}

    def tables(self) -> list[TextTable]:
        return [self._by_cause(), self.after_failures(), self.undisturbed(), self._leads()]

    def after_failures(self) -> TextTable:
        def row(policy: str) -> tuple[str, ...]:
            asked, finished = self.asked_for_help[policy], self.finished_with_help[policy]
            return (
                self.names[policy],
                cell(self.success_intervals[policy], ".0%"),
                str(self.safety_violations[policy]),
                f"{asked} ({finished} then done)" if finished else str(asked),
                _seconds(self.time_lost_s[policy]),
            )

        title = f"Closed loop: {self.attempts} simulated attempts that each meet a failure"
        header = "policy", "success (95% interval)", "unsafe", "asked for help", "time lost"
        return TextTable(title, header, tuple(map(row, self.success)))

    def undisturbed(self) -> TextTable:
        rows = tuple(
            (
                self.names[policy],
                cell(clean.success, ".0%"),
                str(clean.safety_violations),
                str(clean.interrupted),
                _seconds(clean.time_lost_s),
            )
            for policy, clean in self.without_failure.items()
            if policy in (MODEL, FOREST, NONE)
        )
        title = f"{self.without_failure[MODEL].attempts} more without any failure"
        header = "policy", "success (95% interval)", "unsafe", "interrupted", "time lost"
        return TextTable(title, header, rows)

    def _by_cause(self) -> TextTable:
        rows = tuple(
            (cause, *map("{:.0%}".format, shares.values()))
            for cause, shares in self.by_cause.items()
        )
        return TextTable("Success by cause", ("cause", *self.success), rows)

    def _leads(self) -> TextTable:
        rows = tuple(
            (
                self.names[policy],
                f"{100 * lead.value:+.0f} ({100 * lead.low:+.0f} to {100 * lead.high:+.0f})",
            )
            for policy, lead in self.lead.items()
            if policy in (FOREST, BEST_FIXED, EXPERT)
        )
        return TextTable(
            "The model's lead after a failure", ("over", "points (95% interval)"), rows
        )


def score(
    failing: Mapping[str, Sequence[Rollout]],
    undisturbed: Mapping[str, Sequence[Rollout]],
    twins: Sequence[Rollout],
) -> ClosedLoopScores:
    """`twins` are the failing attempts without their faults, under no policy.

    A reference answers only a true failure, so in `undisturbed` it does what `none` does. The best
    fixed recovery is chosen on these same attempts, which favours it.
    """
    fixed = [name for name in failing if name not in POLICIES]
    best = max(fixed, key=lambda name: _success_rate(failing[name]))
    known = {**failing, BEST_FIXED: failing[best]}
    tried = {policy: known[policy] for policy in POLICIES if policy in known}
    clean = {policy: undisturbed.get(policy, undisturbed[NONE]) for policy in tried}
    usual_s = {twin.case.index: twin.duration_s for twin in twins if twin.success}
    causes = [attempt.cause for attempt in tried[NONE]]

    def of_each(figure: Callable[[Sequence[Rollout]], Score]) -> dict[str, Score]:
        return {policy: figure(attempts) for policy, attempts in tried.items()}

    def after(cause: str) -> dict[str, float]:
        is_met = [met == cause for met in causes]
        return of_each(lambda runs: _success_rate(list(compress(runs, is_met))))

    return ClosedLoopScores(
        scenario=twins[0].case.scenario,
        attempts=len(twins),
        success=of_each(_success_rate),
        success_intervals=of_each(_success_interval),
        lead={policy: _lead(tried[MODEL], tried[policy]) for policy in tried if policy != MODEL},
        safety_violations=of_each(_violations),
        asked_for_help=of_each(lambda runs: sum(run.asked_for_help for run in runs)),
        finished_with_help=of_each(lambda runs: sum(run.ended_well > run.success for run in runs)),
        time_lost_s=of_each(lambda runs: _time_lost_s(runs, usual_s)),
        best_fixed=best,
        by_cause={cause: after(cause) for cause in sorted(set(filter(None, causes)))},
        without_failure={policy: _clean_scores(runs, usual_s) for policy, runs in clean.items()},
        success_overall={name: _success_rate([*tried[name], *clean[name]]) for name in tried},
    )


def _clean_scores(attempts: Sequence[Rollout], usual_s: Mapping[int, float]) -> CleanScores:
    return CleanScores(
        attempts=len(attempts),
        success=_success_interval(attempts),
        interrupted=sum(bool(attempt.recoveries) or attempt.gave_up for attempt in attempts),
        safety_violations=_violations(attempts),
        time_lost_s=_time_lost_s(attempts, usual_s),
    )


def _lead(ours: Sequence[Rollout], theirs: Sequence[Rollout]) -> Lead:
    """With Agresti and Min's interval for paired shares, which adds half a pair of each kind."""
    pairs = [(own.success, other.success) for own, other in zip(ours, theirs, strict=True)]
    wins, losses, count = pairs.count((True, False)), pairs.count((False, True)), len(pairs) + 2
    spread = intervals.Z * (wins + losses + 1 - (wins - losses) ** 2 / count) ** 0.5 / count
    centre = (wins - losses) / count
    return Lead((wins - losses) / len(pairs), max(centre - spread, -1), min(centre + spread, 1))


def _time_lost_s(attempts: Sequence[Rollout], usual_s: Mapping[int, float]) -> float | None:
    timed = [attempt for attempt in attempts if attempt.success and attempt.case.index in usual_s]
    lost_s = [attempt.duration_s - usual_s[attempt.case.index] for attempt in timed]
    return mean(lost_s) if lost_s else None


def _success_rate(attempts: Sequence[Rollout]) -> float:
    return mean(float(attempt.success) for attempt in attempts)


def _success_interval(attempts: Sequence[Rollout]) -> Estimate | None:
    return intervals.share([attempt.success for attempt in attempts])


def _violations(attempts: Sequence[Rollout]) -> int:
    return sum(bool(attempt.violations) for attempt in attempts)


def _seconds(seconds: float | None) -> str:
    return "" if seconds is None else f"{seconds:z.2f} s"

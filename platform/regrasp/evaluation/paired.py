"""The difference between two models' figures on the same episodes, with a paired 95% interval.

Each figure is one ratio of sums over the episodes, or an AUROC, which to first order is two. The
variance of the difference is the jackknife's, which leaves out one episode at a time, and again
one group at a time. The wider of the two intervals counts. To each variance is added that of one
more case in either model's favour, so that a few cases on which the models agree do not give an
interval of no width.
"""

import math
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from operator import attrgetter
from typing import Literal, NamedTuple

import numpy as np
from scipy.stats import t as student

from regrasp.core.arrays import Float64Array, Int64Array
from regrasp.core.units import NS_PER_HOUR
from regrasp.evaluation.metrics import measure
from regrasp.evaluation.protocol import EpisodeResult, ExecutionResult, StepScores
from regrasp.evaluation.record import Estimate
from regrasp.evaluation.summary import MEASURES

FEWEST_CASES, FEWEST_CLUSTERS = 10, 5
SIGNIFICANCE = 0.05

Results = Sequence[EpisodeResult]
Verdict = Literal["a", "b", "cannot tell", "not compared"]
WeightedScores = Iterable[tuple[float, float]]


class Difference(Estimate):
    p_value: float
    resampled: Literal["episodes", "groups"]
    """What the interval allows to vary. With too few groups, it speaks for these groups alone."""


@dataclass(frozen=True)
class PairedFigure:
    """One measure of two models, A and B."""

    a: Estimate | None
    b: Estimate | None
    difference: Difference | None
    """B less A. None with too few cases, and for a measure that is not compared."""
    verdict: Verdict
    """The better one, if the interval of the difference leaves out zero."""


class _Ratio(NamedTuple):
    """For each episode, its part of a ratio's numerator and denominator."""

    sums: Float64Array
    sizes: Float64Array
    cases: int
    one_case: float
    """How far one case may move the ratio."""

    @property
    def value(self) -> float:
        return float(self.sums.sum() / self.sizes.sum())

    def shifts(self, clusters: Int64Array) -> Float64Array:
        """How the ratio changes without each cluster."""
        sums, sizes = (np.bincount(clusters, part) for part in (self.sums, self.sizes))
        return np.asarray((sums.sum() - sums) / (sizes.sum() - sizes) - self.value)


def _share(cases_of: Callable[[EpisodeResult], list[bool]], results: Results) -> list[_Ratio]:
    cases = list(map(cases_of, results))
    hits, sizes = (np.array(list(map(count, cases)), np.float64) for count in (sum, len))
    return [_Ratio(hits, sizes, int(sizes.sum()), 1 / (sizes.sum() + 2))]


def _hourly(
    alarms_of: Callable[[EpisodeResult], tuple[int, int]], results: Results
) -> list[_Ratio]:
    alarms, duration_ns = np.array(list(map(alarms_of, results)), np.float64).T
    hours = duration_ns / NS_PER_HOUR
    return [_Ratio(alarms, hours, int(np.count_nonzero(hours)), 1 / (hours.sum() or math.inf))]


def _auroc(
    failed_of: Callable[[EpisodeResult], WeightedScores],
    clean_of: Callable[[EpisodeResult], WeightedScores],
    results: Results,
    *,
    counts_episodes: bool = False,
) -> list[_Ratio]:
    """DeLong's placements: the share of the other class that each score is on the right side of."""

    def gathered(scores_of: Callable[[EpisodeResult], WeightedScores], sign: int) -> Float64Array:
        found = enumerate(map(scores_of, results))
        rows = [(place, sign * score, weight) for place, own in found for score, weight in own]
        return np.array(rows, np.float64).reshape(-1, 3).T

    ratios = []
    for own_of, others_of, sign in (failed_of, clean_of, 1), (clean_of, failed_of, -1):
        (places, scores, weights), (_, others, masses) = (
            gathered(scores_of, sign) for scores_of in (own_of, others_of)
        )
        order = np.argsort(others)
        below = np.append(0, np.cumsum(masses[order])) / (masses.sum() or 1)
        ties = others[order].searchsorted(scores), others[order].searchsorted(scores, "right")
        beaten = (below[ties[0]] + below[ties[1]]) / 2
        sums, sizes = (
            np.bincount(places.astype(int), part, len(results)).astype(np.float64)
            for part in (beaten * weights, weights)
        )
        cases = int(np.count_nonzero(sizes)) if counts_episodes else len(scores)
        # Against chance, a case wins or loses half of its pairs.
        ratios.append(_Ratio(sums, sizes, cases, 0.5 / (cases + 2)))
    return ratios


def _clean(result: EpisodeResult) -> list[ExecutionResult]:
    return [run for run in result.executions if not run.failure]


def _auroc_of_executions(score: str) -> Callable[[Results], list[_Ratio]]:
    return partial(
        _auroc,
        lambda result: [(getattr(run, score), 1) for run in result.executions if run.failure],
        lambda result: [(run.score, 1) for run in _clean(result)],
    )


def _steps(scores: StepScores | None) -> WeightedScores:
    return (
        [(own, scores.steps / len(scores.quantiles)) for own in scores.quantiles] if scores else []
    )


def _caught(result: EpisodeResult) -> list[bool]:
    return [bool(own.alarms) for own in result.failures if own.failure.onset_ns is not None]


def _noticed(result: EpisodeResult) -> list[bool]:
    return [own.is_noticed for own in result.failures]


def _named(result: EpisodeResult) -> list[bool]:
    return [own.named_cause == own.failure.cause for own in result.failures if own.failure.cause]


def _recalled(result: EpisodeResult) -> list[bool]:
    return [run.alarms > 0 for run in result.executions if run.failure]


def _alarmed_early(result: EpisodeResult) -> list[bool]:
    return [run.has_early_alarm for run in result.executions if run.has_early_alarm is not None]


def _alarmed_falsely(result: EpisodeResult) -> list[bool]:
    return [run.alarms > 0 for run in _clean(result)]


def _false_alarms(result: EpisodeResult) -> tuple[int, int]:
    return sum(run.alarms for run in _clean(result)), sum(run.duration_ns for run in _clean(result))


HIGHER_IS_BETTER: dict[str, Callable[[Results], list[_Ratio]]] = {
    "auroc": _auroc_of_executions("score"),
    "late_auroc": _auroc_of_executions("late_score"),
    "whole_auroc": _auroc_of_executions("whole_score"),
    "step_auroc": partial(
        _auroc,
        lambda result: _steps(result.failing_steps),
        lambda result: _steps(result.clean_steps),
        counts_episodes=True,
    ),
    "caught": partial(_share, _caught),
    "noticed": partial(_share, _noticed),
    "named": partial(_share, _named),
    "recall": partial(_share, _recalled),
}
LOWER_IS_BETTER: dict[str, Callable[[Results], list[_Ratio]]] = {
    "false_alarm_share": partial(_share, _alarmed_falsely),
    "early_alarm_share": partial(_share, _alarmed_early),
    "false_alarms_per_hour": partial(_hourly, _false_alarms),
    "alarms_outside_per_hour": partial(_hourly, attrgetter("alarms_outside", "outside_ns")),
}
RATIOS = HIGHER_IS_BETTER | LOWER_IS_BETTER
"""The other measures rest on the failures that each model caught, or have no better side."""


def paired_figures(a: Results, b: Results) -> dict[str, PairedFigure]:
    """Each measure that either model has, from their results on the same episodes in one order."""
    of_a, of_b, figures = measure([a]), measure([b]), {}
    for name in MEASURES:
        if any(both := (getattr(of_a, name), getattr(of_b, name))):
            gain = difference(name, a, b) if name in RATIOS else None
            figures[name] = PairedFigure(*both, gain, _verdict(name, gain))
    return figures


def _verdict(name: str, gain: Difference | None) -> Verdict:
    if name not in RATIOS:
        return "not compared"
    if gain is None or gain.low <= 0 <= gain.high:
        return "cannot tell"
    return "b" if (gain.value > 0) == (name in HIGHER_IS_BETTER) else "a"


def deciding(measures: Collection[str]) -> list[str]:
    """Of some measures, those of a model's three mistakes: a miss, a wrong cause, a false alarm."""
    wanted = "caught" if "caught" in measures else "noticed", "named", "false_alarm_share"
    return [name for name in wanted if name in measures]


def beyond_luck(gains: Mapping[str, Difference | None]) -> list[str]:
    """The measures that differ even though several were tried, by Bonferroni's correction."""
    tried = {name: gain for name, gain in gains.items() if gain}
    return [name for name, gain in tried.items() if gain.p_value < SIGNIFICANCE / len(tried)]


def difference(name: str, a: Results, b: Results) -> Difference | None:
    """B's figure less A's. None if there are too few cases."""
    pairs = list(zip(RATIOS[name](a), RATIOS[name](b), strict=True))
    groups = np.unique([result.group for result in a], return_inverse=True)[1]
    by_episode, by_group = _error(pairs, np.arange(len(a))), _error(pairs, groups)
    cases = min(ratio.cases for pair in pairs for ratio in pair)
    if by_episode is None or cases < FEWEST_CASES:
        return None
    value = pairs[0][1].value - pairs[0][0].value
    errors, freedom = np.array([by_episode, by_group or by_episode]).T
    reach = float(np.max(student.isf(SIGNIFICANCE / 2, freedom) * errors))
    bound = math.inf if name.endswith("per_hour") else max(abs(value), 1)
    return Difference(
        value=value,
        low=max(value - reach, -bound),
        high=min(value + reach, bound),
        cases=cases,
        p_value=float(np.max(2 * student.sf(abs(value) / errors, freedom))),
        resampled="groups" if by_group else "episodes",
    )


def _error(
    pairs: Sequence[tuple[_Ratio, _Ratio]], clusters: Int64Array
) -> tuple[float, int] | None:
    """The standard error and its degrees of freedom. None if too few clusters hold any case."""
    ratios = [ratio for pair in pairs for ratio in pair]
    count = min(int(np.count_nonzero(np.bincount(clusters, ratio.sizes))) for ratio in ratios)
    if count < FEWEST_CLUSTERS:
        return None
    shifts = np.sum([b.shifts(clusters) - a.shifts(clusters) for a, b in pairs], axis=0)
    variance = (count - 1) / count * np.square(shifts).sum()
    return math.sqrt(variance + sum(a.one_case**2 + b.one_case**2 for a, b in pairs)), count - 1

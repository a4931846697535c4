"""The results of two made-up models on the same episodes, whose true figures can be worked out.

A score is normal with a deviation of 1, and alarms above `THRESHOLD`. Both models share a part of
its noise. A part that is each model's own comes from the episode, and a part from the group.
"""

from dataclasses import dataclass

import numpy as np
from scipy.stats import norm

from regrasp.core.labels.truth import Failure
from regrasp.core.units import NS_PER_HOUR
from regrasp.evaluation.protocol import EpisodeResult, ExecutionResult, FailureResult, StepScores
from regrasp_runtime.alarms import Alarm

THRESHOLD, EXECUTIONS, FAILING_SHARE, EXECUTIONS_PER_HOUR = 1.5, 3, 0.3, 100
SHARED, OF_EPISODE, RIGHT_CAUSE = 0.5, 0.15, 0.8
FAILURE = Failure("jam", 0, ())


@dataclass(frozen=True)
class Rivals:
    episodes: int
    groups: int
    skills: tuple[float, float]
    """Each model's mean score in a failure. In clean work it is 0."""
    of_group: float = 0
    """The share of a score's variance by which a model is better in some groups than in others."""

    def true_differences(self) -> dict[str, float]:
        a, b = self.skills
        caught = norm.cdf(b - THRESHOLD) - norm.cdf(a - THRESHOLD)
        auroc = norm.cdf(b / 2**0.5) - norm.cdf(a / 2**0.5)
        return {
            "auroc": auroc,
            "step_auroc": auroc,
            "caught": caught,
            "named": RIGHT_CAUSE * caught,
            "false_alarm_share": 0,
            "false_alarms_per_hour": 0,
        }

    def draw(self, random: np.random.Generator) -> list[list[EpisodeResult]]:
        shape = self.episodes, EXECUTIONS
        # Groups differ in size, as days do.
        groups = random.choice(self.groups, self.episodes, p=random.dirichlet([4] * self.groups))
        failed, shared = random.random(shape) < FAILING_SHARE, random.normal(size=shape)
        results = []
        for skill in self.skills:
            by_episode, by_group = (random.normal(size=(n, 2)) for n in (shape[0], self.groups))
            lasting = OF_EPISODE**0.5 * by_episode + self.of_group**0.5 * by_group[groups]
            own = (1 - SHARED - OF_EPISODE - self.of_group) ** 0.5 * random.normal(size=shape)
            scores = (
                SHARED**0.5 * shared
                + own
                + np.where(failed, skill + lasting[:, :1], lasting[:, 1:])
            )
            causes = np.where(random.random(shape) < RIGHT_CAUSE, "jam", "drop")
            columns = (part.tolist() for part in (groups, failed, scores, causes))
            results.append(list(map(_result, *columns)))
        return results


def _result(
    group: int, failed: list[bool], scores: list[float], causes: list[str]
) -> EpisodeResult:
    executions, failures, duration_ns = [], [], NS_PER_HOUR // EXECUTIONS_PER_HOUR
    for has_failed, score, cause in zip(failed, scores, causes, strict=True):
        alarms = (Alarm(0, score, cause),) * (score > THRESHOLD)
        failure = FAILURE if has_failed else None
        executions.append(ExecutionResult(failure, score, score, len(alarms), duration_ns, score))
        failures += [FailureResult(FAILURE, alarms, bool(alarms))] * has_failed
    steps = []
    for wanted in (FAILURE, None):
        own = tuple(run.score for run in executions if run.failure is wanted)
        steps.append(StepScores(own, len(own)) if own else None)
    return EpisodeResult(
        str(group), "import", tuple(executions), tuple(failures), 0, 0, 0, 0, *steps
    )

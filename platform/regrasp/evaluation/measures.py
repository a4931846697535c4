"""Turn verdicts on episodes into figures."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from sklearn.metrics import roc_auc_score

from regrasp.evaluation import intervals
from regrasp.evaluation.protocol import EpisodeResult, ExecutionVerdict
from regrasp.evaluation.record import (
    MISSED,
    NO_CAUSE,
    CalibrationBin,
    Estimate,
    Measures,
    Scores,
)

Folds = Sequence[Sequence[EpisodeResult]]

CALIBRATION_BINS = 5
ROC_POINTS = 101


def measure(folds: Folds) -> Measures:
    """The figures of one or more folds: AUROC is the mean of folds, and the rest is pooled."""
    verdicts = [verdict for fold in folds for verdict in fold]
    executions = _executions(verdicts)
    clean = [run for run in executions if not run.failure]
    failures = [failure for verdict in verdicts for failure in verdict.failures]
    timed = [verdict for verdict in failures if verdict.failure.onset_ns is not None]
    early = [run.has_early_alarm for run in executions if run.has_early_alarm is not None]
    with_cause = [result for result in failures if result.failure.cause is not None]
    attempts = [result.chosen_attempt for result in failures]
    return Measures(
        executions=len(executions),
        failures=len(failures),
        auroc=_auroc(folds, "score"),
        late_auroc=_auroc(folds, "late_score") if timed else None,
        whole_auroc=_auroc(folds, "whole_score") if timed else None,
        step_auroc=_step_auroc(folds),
        caught=intervals.share([bool(verdict.alarms) for verdict in timed]),
        noticed=intervals.share([verdict.is_noticed for verdict in failures]),
        early_alarm_share=intervals.share(early),
        alarms_after_per_hour=intervals.per_hour(
            sum(verdict.alarms_after for verdict in verdicts),
            sum(verdict.after_ns for verdict in verdicts),
        ),
        named=intervals.share([result.named_cause == result.failure.cause for result in with_cause]),
        recall=intervals.share([run.alarms > 0 for run in executions if run.failure]),
        false_alarm_share=intervals.share([run.alarms > 0 for run in clean]),
        false_alarms_per_hour=intervals.per_hour(
            sum(run.alarms for run in clean), sum(run.duration_ns for run in clean)
        ),
        alarms_outside_per_hour=intervals.per_hour(
            sum(verdict.alarms_outside for verdict in verdicts), sum(verdict.outside_ns for verdict in verdicts)
        ),
        delay_s=intervals.median([result.delay_s for result in failures if result.delay_s is not None]),
        recovery_worked=intervals.share([attempt.worked for attempt in attempts if attempt]),
    )


def break_down(folds: Folds) -> Scores:
    """The figures overall, by cause and by group, with confusion, calibration and ROC curve."""
    verdicts = [verdict for fold in folds for verdict in fold]
    groups: defaultdict[str, list[EpisodeResult]] = defaultdict(list)
    confusion: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for verdict in verdicts:
        groups[verdict.group].append(verdict)
        for result in verdict.failures:
            confusion[result.failure.cause or NO_CAUSE][result.named_cause or MISSED] += 1
    executions = _executions(verdicts)
    calibration = _calibration(executions)
    gaps = [abs(score_bin.mean_score - score_bin.failed.value) * score_bin.failed.cases for score_bin in calibration]
    return Scores(
        overall=measure(folds),
        by_cause={cause: measure(_only_cause(folds, cause)) for cause in sorted(confusion)},
        by_group={group: measure([groups[group]]) for group in sorted(groups)},
        confusion={cause: dict(sorted(confusion[cause].items())) for cause in sorted(confusion)},
        calibration=calibration,
        calibration_error=sum(gaps) / len(executions) if executions else None,
        roc=_roc(executions),
    )


def _executions(verdicts: Sequence[EpisodeResult]) -> list[ExecutionVerdict]:
    return [execution for verdict in verdicts for execution in verdict.executions]


def _failed_and_clean(
    executions: Sequence[ExecutionVerdict], field: str
) -> tuple[list[float], list[float]]:
    failed = [getattr(execution, field) for execution in executions if execution.failure]
    return failed, [execution.score for execution in executions if not execution.failure]


def _auroc(folds: Folds, field: str) -> Estimate | None:
    return intervals.auroc([_failed_and_clean(_executions(fold), field) for fold in folds])


def _step_auroc(folds: Folds) -> Estimate | None:
    """Neighbouring steps are alike, so the interval counts failures and executions, not steps."""
    areas, sizes = [], []
    for fold in folds:
        failing = [verdict.failing_steps for verdict in fold if verdict.failing_steps]
        clean = [verdict.clean_steps for verdict in fold if verdict.clean_steps]
        if failing and clean:
            kinds = [
                kind
                for kind, found in enumerate((clean, failing))
                for steps in found
                for _ in steps.quantiles
            ]
            scores = [score for steps in (*clean, *failing) for score in steps.quantiles]
            weights = [steps.steps / len(steps.quantiles) for steps in (*clean, *failing) for _ in steps.quantiles]
            areas.append(float(roc_auc_score(kinds, scores, sample_weight=weights)))
            failures = sum(len(verdict.failures) for verdict in fold if verdict.failing_steps)
            stretches = (max(len(verdict.executions), len(verdict.failures)) for verdict in fold if verdict.clean_steps)
            sizes.append((max(failures, 1), max(sum(stretches), 1)))
    return intervals.mean_area(areas, sizes)


def _only_cause(folds: Folds, cause: str) -> Folds:
    def narrow(verdict: EpisodeResult) -> EpisodeResult:
        failures = [result for result in verdict.failures if (result.failure.cause or NO_CAUSE) == cause]
        kept = [None, *(result.failure for result in failures)]
        executions = [run for run in verdict.executions if run.failure in kept]
        steps = verdict.failing_steps if len(failures) == len(verdict.failures) else None
        return replace(
            verdict, executions=tuple(executions), failures=tuple(failures), failing_steps=steps
        )

    return [[narrow(verdict) for verdict in fold] for fold in folds]


def _calibration(executions: Sequence[ExecutionVerdict]) -> tuple[CalibrationBin, ...]:
    binned: defaultdict[int, list[ExecutionVerdict]] = defaultdict(list)
    for run in executions:
        binned[min(int(run.score * CALIBRATION_BINS), CALIBRATION_BINS - 1)].append(run)
    return tuple(
        CalibrationBin(mean_score=float(np.mean([run.score for run in members])), failed=failed)
        for _, members in sorted(binned.items())
        if (failed := intervals.share([run.failure is not None for run in members]))
    )


def _roc(executions: Sequence[ExecutionVerdict]) -> tuple[tuple[float, float], ...]:
    failed, clean = (np.array(scores) for scores in _failed_and_clean(executions, "score"))
    if not len(failed) or not len(clean):
        return ()
    shares = np.linspace(1, 0, ROC_POINTS)
    thresholds = np.quantile(np.concatenate([failed, clean]), shares, method="nearest")
    points = [(float((clean >= at).mean()), float((failed >= at).mean())) for at in thresholds]
    return tuple(dict.fromkeys([(0.0, 0.0), *points]))

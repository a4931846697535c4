"""Metrics from the episodes' results: AUROC, recall, false alarms, delay and calibration."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from sklearn.metrics import roc_auc_score

from regrasp.evaluation import intervals
from regrasp.evaluation.protocol import EpisodeResult, ExecutionResult
from regrasp.evaluation.record import MISSED, NO_CAUSE, CalibrationBin, Estimate, Measures, Scores

Folds = Sequence[Sequence[EpisodeResult]]

CALIBRATION_BINS = 5
ROC_POINTS = 101


def measure(folds: Folds) -> Measures:
    """The figures of one or more folds: AUROC is the mean of folds, and the rest is pooled."""
    results = [result for fold in folds for result in fold]
    executions = _executions(results)
    clean = [run for run in executions if not run.failure]
    failures = [failure for result in results for failure in result.failures]
    timed = [result for result in failures if result.failure.onset_ns is not None]
    early = [run.has_early_alarm for run in executions if run.has_early_alarm is not None]
    with_cause = [detection for detection in failures if detection.failure.cause is not None]
    attempts = [detection.chosen_attempt for detection in failures]
    return Measures(
        executions=len(executions),
        failures=len(failures),
        auroc=_auroc(folds, "score"),
        late_auroc=_auroc(folds, "late_score") if timed else None,
        whole_auroc=_auroc(folds, "whole_score") if timed else None,
        step_auroc=_step_auroc(folds),
        caught=intervals.share([bool(result.alarms) for result in timed]),
        noticed=intervals.share([result.is_noticed for result in failures]),
        early_alarm_share=intervals.share(early),
        alarms_after_per_hour=intervals.per_hour(
            sum(result.alarms_after for result in results),
            sum(result.after_ns for result in results),
        ),
        named=intervals.share(
            [detection.named_cause == detection.failure.cause for detection in with_cause]
        ),
        recall=intervals.share([run.alarms > 0 for run in executions if run.failure]),
        false_alarm_share=intervals.share([run.alarms > 0 for run in clean]),
        false_alarms_per_hour=intervals.per_hour(
            sum(run.alarms for run in clean), sum(run.duration_ns for run in clean)
        ),
        alarms_outside_per_hour=intervals.per_hour(
            sum(result.alarms_outside for result in results),
            sum(result.outside_ns for result in results),
        ),
        delay_s=intervals.median(
            [detection.delay_s for detection in failures if detection.delay_s is not None]
        ),
        recovery_worked=intervals.share([attempt.worked for attempt in attempts if attempt]),
    )


def break_down(folds: Folds) -> Scores:
    """The figures overall, by cause and by group, with confusion, calibration and ROC curve."""
    results = [result for fold in folds for result in fold]
    groups: defaultdict[str, list[EpisodeResult]] = defaultdict(list)
    confusion: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for result in results:
        groups[result.group].append(result)
        for detection in result.failures:
            confusion[detection.failure.cause or NO_CAUSE][detection.named_cause or MISSED] += 1
    executions = _executions(results)
    calibration = _calibration(executions)
    gaps = [
        abs(score_bin.mean_score - score_bin.failed.value) * score_bin.failed.cases
        for score_bin in calibration
    ]
    return Scores(
        overall=measure(folds),
        by_cause={cause: measure(_only_cause(folds, cause)) for cause in sorted(confusion)},
        by_group={group: measure([groups[group]]) for group in sorted(groups)},
        confusion={cause: dict(sorted(confusion[cause].items())) for cause in sorted(confusion)},
        calibration=calibration,
        calibration_error=sum(gaps) / len(executions) if executions else None,
        roc=_roc(executions),
    )


def _executions(results: Sequence[EpisodeResult]) -> list[ExecutionResult]:
    return [execution for result in results for execution in result.executions]


def _failed_and_clean(
    executions: Sequence[ExecutionResult], field: str
) -> tuple[list[float], list[float]]:
    failed = [getattr(execution, field) for execution in executions if execution.failure]
    return failed, [execution.score for execution in executions if not execution.failure]


def _auroc(folds: Folds, field: str) -> Estimate | None:
    return intervals.auroc([_failed_and_clean(_executions(fold), field) for fold in folds])


def _step_auroc(folds: Folds) -> Estimate | None:
    """Neighbouring steps are alike, so the interval counts failures and executions, not steps."""
    areas, sizes = [], []
    for fold in folds:
        failing = [result.failing_steps for result in fold if result.failing_steps]
        clean = [result.clean_steps for result in fold if result.clean_steps]
        if failing and clean:
            summaries = [*clean, *failing]
            counts = [len(summary.quantiles) for summary in summaries]
            is_failing = np.repeat(np.arange(len(summaries)) >= len(clean), counts)
            scores = [score for summary in summaries for score in summary.quantiles]
            weights = np.repeat(np.divide([summary.steps for summary in summaries], counts), counts)
            areas.append(float(roc_auc_score(is_failing, scores, sample_weight=weights)))
            failures = sum(len(result.failures) for result in fold if result.failing_steps)
            stretches = (
                max(len(result.executions), len(result.failures))
                for result in fold
                if result.clean_steps
            )
            sizes.append((max(failures, 1), max(sum(stretches), 1)))
    return intervals.mean_area(areas, sizes)


def _only_cause(folds: Folds, cause: str) -> Folds:
    def narrow(result: EpisodeResult) -> EpisodeResult:
        failures = [
            detection
            for detection in result.failures
            if (detection.failure.cause or NO_CAUSE) == cause
        ]
        kept = [None, *(detection.failure for detection in failures)]
        executions = [run for run in result.executions if run.failure in kept]
        steps = result.failing_steps if len(failures) == len(result.failures) else None
        return replace(
            result, executions=tuple(executions), failures=tuple(failures), failing_steps=steps
        )

    return [[narrow(result) for result in fold] for fold in folds]


def _calibration(executions: Sequence[ExecutionResult]) -> tuple[CalibrationBin, ...]:
    binned: defaultdict[int, list[ExecutionResult]] = defaultdict(list)
    for run in executions:
        binned[min(int(run.score * CALIBRATION_BINS), CALIBRATION_BINS - 1)].append(run)
    return tuple(
        CalibrationBin(mean_score=float(np.mean([run.score for run in members])), failed=failed)
        for _, members in sorted(binned.items())
        if (failed := intervals.share([run.failure is not None for run in members]))
    )


def _roc(executions: Sequence[ExecutionResult]) -> tuple[tuple[float, float], ...]:
    failed, clean = (np.array(scores) for scores in _failed_and_clean(executions, "score"))
    if not len(failed) or not len(clean):
        return ()
    shares = np.linspace(1, 0, ROC_POINTS)
    thresholds = np.quantile(np.concatenate([failed, clean]), shares, method="nearest")
    points = [
        (float((clean >= threshold).mean()), float((failed >= threshold).mean()))
        for threshold in thresholds
    ]
    return tuple(dict.fromkeys([(0.0, 0.0), *points]))

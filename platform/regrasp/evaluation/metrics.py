"""Metrics from the episodes' results: AUROC, recall, false alarms, delay and calibration."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from operator import attrgetter

import numpy as np
from sklearn.metrics import roc_auc_score

from regrasp.core.records import group_by
from regrasp.evaluation.intervals import auroc, mean_area, median, per_hour, share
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
    with_cause = [result for result in failures if result.failure.cause is not None]
    attempts = [result.chosen_attempt for result in failures]

    def auroc_of(field: str) -> Estimate | None:
        return auroc([_failed_and_clean(_executions(fold), field) for fold in folds])

    def hourly(cases: Sequence[object], alarms: str, duration_ns: str) -> Estimate | None:
        return per_hour(*(sum(map(attrgetter(field), cases)) for field in (alarms, duration_ns)))

    return Measures(
        executions=len(executions),
        failures=len(failures),
        auroc=auroc_of("score"),
        late_auroc=auroc_of("late_score") if timed else None,
        whole_auroc=auroc_of("whole_score") if timed else None,
        step_auroc=_step_auroc(folds),
        caught=share([bool(result.alarms) for result in timed]),
        noticed=share([result.is_noticed for result in failures]),
        named=share([result.named_cause == result.failure.cause for result in with_cause]),
        recall=share([run.alarms > 0 for run in executions if run.failure]),
        early_alarm_share=share(early),
        false_alarm_share=share([run.alarms > 0 for run in clean]),
        false_alarms_per_hour=hourly(clean, "alarms", "duration_ns"),
        alarms_after_per_hour=hourly(results, "alarms_after", "after_ns"),
        alarms_outside_per_hour=hourly(results, "alarms_outside", "outside_ns"),
        delay_s=median([result.delay_s for result in failures if result.delay_s is not None]),
        recovery_worked=share([attempt.worked for attempt in attempts if attempt]),
    )


def break_down(folds: Folds) -> Scores:
    """The figures overall, by cause and by group, with confusion, calibration and ROC curve."""
    results = [result for fold in folds for result in fold]
    groups = group_by(results, lambda result: result.group)
    confusion: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for result in results:
        for detection in result.failures:
            confusion[detection.failure.cause or NO_CAUSE][detection.named_cause or MISSED] += 1
    executions = _executions(results)
    calibration = _calibration(executions)
    gaps = [abs(part.mean_score - part.failed.value) * part.failed.cases for part in calibration]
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


def _failed_and_clean(runs: Sequence[ExecutionResult], field: str) -> tuple[list[float], ...]:
    failed = [getattr(run, field) for run in runs if run.failure]
    return failed, [run.score for run in runs if not run.failure]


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
            with_clean = [result for result in fold if result.clean_steps]
            cases = sum(max(len(result.executions), len(result.failures)) for result in with_clean)
            sizes.append((max(failures, 1), max(cases, 1)))
    return mean_area(areas, sizes)


def _only_cause(folds: Folds, cause: str) -> Folds:
    def narrow(result: EpisodeResult) -> EpisodeResult:
        failures = tuple(own for own in result.failures if (own.failure.cause or NO_CAUSE) == cause)
        kept = [None, *(own.failure for own in failures)]
        executions = tuple(run for run in result.executions if run.failure in kept)
        steps = result.failing_steps if len(failures) == len(result.failures) else None
        return replace(result, executions=executions, failures=failures, failing_steps=steps)

    return [[narrow(result) for result in fold] for fold in folds]


def _calibration(executions: Sequence[ExecutionResult]) -> tuple[CalibrationBin, ...]:
    last_bin = CALIBRATION_BINS - 1
    binned = group_by(executions, lambda run: min(int(run.score * CALIBRATION_BINS), last_bin))
    return tuple(
        CalibrationBin(mean_score=float(np.mean([run.score for run in members])), failed=failed)
        for _, members in sorted(binned.items())
        if (failed := share([run.failure is not None for run in members]))
    )


def _roc(executions: Sequence[ExecutionResult]) -> tuple[tuple[float, float], ...]:
    failed, clean = (np.array(scores) for scores in _failed_and_clean(executions, "score"))
    if not len(failed) or not len(clean):
        return ()
    levels = np.linspace(1, 0, ROC_POINTS)
    limits = np.quantile(np.concatenate([failed, clean]), levels, method="nearest")
    points = [(float((clean >= at).mean()), float((failed >= at).mean())) for at in limits]
    return tuple(dict.fromkeys([(0.0, 0.0), *points]))

"""Turn verdicts on episodes into figures."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from regrasp.evaluation import intervals
from regrasp.evaluation.protocol import ExecutionVerdict, Verdict
from regrasp.evaluation.record import (
    MISSED,
    NO_CAUSE,
    CalibrationBin,
    Estimate,
    Measures,
    Scores,
)

Folds = Sequence[Sequence[Verdict]]

CALIBRATION_BINS = 5
ROC_POINTS = 101


def measure(folds: Folds) -> Measures:
    """The figures of one or more folds: AUROC is the mean of folds, and the rest is pooled."""
    verdicts = [verdict for fold in folds for verdict in fold]
    executions = _executions(verdicts)
    clean = [each for each in executions if not each.failure]
    failures = [failure for verdict in verdicts for failure in verdict.failures]
    with_cause = [each for each in failures if each.failure.cause is not None]
    attempts = [each.chosen_attempt for each in failures]
    return Measures(
        executions=len(executions),
        failures=len(failures),
        auroc=_auroc(folds, late=False),
        late_auroc=_auroc(folds, late=True),
        caught=intervals.share([bool(each.alarms) for each in failures]),
        named=intervals.share([each.named_cause == each.failure.cause for each in with_cause]),
        recall=intervals.share([each.alarms > 0 for each in executions if each.failure]),
        false_alarm_share=intervals.share([each.alarms > 0 for each in clean]),
        false_alarms_per_hour=intervals.per_hour(
            sum(each.alarms for each in clean), sum(each.duration_ns for each in clean)
        ),
        alarms_outside_per_hour=intervals.per_hour(
            sum(each.alarms_outside for each in verdicts), sum(each.outside_ns for each in verdicts)
        ),
        delay_s=intervals.median([each.delay_s for each in failures if each.delay_s is not None]),
        recovery_worked=intervals.share([attempt.worked for attempt in attempts if attempt]),
    )


def break_down(folds: Folds) -> Scores:
    """The figures overall, by cause and by group, with confusion, calibration and ROC curve."""
    verdicts = [verdict for fold in folds for verdict in fold]
    groups: defaultdict[str, list[Verdict]] = defaultdict(list)
    confusion: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for verdict in verdicts:
        groups[verdict.group].append(verdict)
        for each in verdict.failures:
            confusion[each.failure.cause or NO_CAUSE][each.named_cause or MISSED] += 1
    executions = _executions(verdicts)
    calibration = _calibration(executions)
    gaps = [abs(each.mean_score - each.failed.value) * each.failed.cases for each in calibration]
    return Scores(
        overall=measure(folds),
        by_cause={cause: measure(_only_cause(folds, cause)) for cause in sorted(confusion)},
        by_group={group: measure([groups[group]]) for group in sorted(groups)},
        confusion={cause: dict(sorted(confusion[cause].items())) for cause in sorted(confusion)},
        calibration=calibration,
        calibration_error=sum(gaps) / len(executions) if executions else None,
        roc=_roc(executions),
    )


def _executions(verdicts: Sequence[Verdict]) -> list[ExecutionVerdict]:
    return [execution for verdict in verdicts for execution in verdict.executions]


def _failed_and_clean(
    executions: Sequence[ExecutionVerdict], *, late: bool
) -> tuple[list[float], list[float]]:
    failed = [each.late_score if late else each.score for each in executions if each.failure]
    return failed, [each.score for each in executions if not each.failure]


def _auroc(folds: Folds, *, late: bool) -> Estimate | None:
    return intervals.auroc([_failed_and_clean(_executions(fold), late=late) for fold in folds])


def _only_cause(folds: Folds, cause: str) -> Folds:
    def narrow(verdict: Verdict) -> Verdict:
        failures = [each for each in verdict.failures if (each.failure.cause or NO_CAUSE) == cause]
        kept = [None, *(each.failure for each in failures)]
        executions = [each for each in verdict.executions if each.failure in kept]
        return replace(verdict, executions=tuple(executions), failures=tuple(failures))

    return [[narrow(verdict) for verdict in fold] for fold in folds]


def _calibration(executions: Sequence[ExecutionVerdict]) -> tuple[CalibrationBin, ...]:
    binned: defaultdict[int, list[ExecutionVerdict]] = defaultdict(list)
    for each in executions:
        binned[min(int(each.score * CALIBRATION_BINS), CALIBRATION_BINS - 1)].append(each)
    return tuple(
        CalibrationBin(mean_score=float(np.mean([each.score for each in members])), failed=failed)
        for _, members in sorted(binned.items())
        if (failed := intervals.share([each.failure is not None for each in members]))
    )


def _roc(executions: Sequence[ExecutionVerdict]) -> tuple[tuple[float, float], ...]:
    failed, clean = (np.array(scores) for scores in _failed_and_clean(executions, late=False))
    if not len(failed) or not len(clean):
        return ()
    shares = np.linspace(1, 0, ROC_POINTS)
    thresholds = np.quantile(np.concatenate([failed, clean]), shares, method="nearest")
    points = [(float((clean >= at).mean()), float((failed >= at).mean())) for at in thresholds]
    return tuple(dict.fromkeys([(0.0, 0.0), *points]))

"""Calibration: the conformal threshold and Platt scaling, both from out-of-fold scores."""

import math
from dataclasses import replace

import numpy as np

from regrasp.core.arrays import Float32Array
from regrasp.models.card import Basis, Threshold
from regrasp.models.validation import QUARTERS, CaseSteps, ValidationCases
from regrasp_runtime.blend import Blend

TYPICAL_QUANTILE, RARE_QUANTILE = 0.5, 0.95
QUIET_QUANTILES = (0.1, 0.5)
LEAST_SPREAD = 0.05
LEAST_SLOPE = 0.25
TIE_MARGIN = 0.1
WEAK_FAILURE_QUANTILE = 0.05


def calibration_cases(cases: ValidationCases, rate: float) -> tuple[Basis, CaseSteps]:
    """The calibration set: the longest kind of failure-free case that is numerous enough."""
    needed = math.ceil(1 / rate) - 1
    if len(cases.clean_episodes) >= needed:
        return "failure-free episodes", cases.clean_episodes
    if len(cases.clean_executions) >= needed:
        return "failure-free executions", cases.clean_executions
    work = cases.clean_executions + cases.beside_failures
    if len(work) < min(needed, len(cases.unlabelled)) or not work:
        return "unlabelled episodes", cases.unlabelled
    is_mixed = bool(cases.beside_failures)
    return "stretches of failure-free work" if is_mixed else "failure-free executions", work


def tail_of(peaks: Float32Array) -> tuple[Float32Array, Float32Array]:
    """The typical peak, and the rise over which higher ones become e times rarer."""
    typical, rare = np.quantile(peaks, [TYPICAL_QUANTILE, RARE_QUANTILE], axis=0)
    rarity = math.log((1 - TYPICAL_QUANTILE) / (1 - RARE_QUANTILE))
    return typical, np.maximum((rare - typical) / rarity, LEAST_SPREAD)


def calibrate(
    blend: Blend, pooled: Float32Array, cases: ValidationCases, rate: float, rate_hz: float
) -> tuple[Blend, Threshold]:
    """Calibrate a blend's score, and find the threshold that holds a false-alarm rate."""
    basis, usual = calibration_cases(cases, rate)
    peaks, wanted = usual.peaks(pooled), rate
    if basis in ("stretches of failure-free work", "unlabelled episodes"):
        wanted = rate / cases.sequences_per_episode
    limit, rate_held = conformal_threshold(peaks, wanted)
    if basis == "unlabelled episodes":
        limit = min(limit, _extrapolated_limit(cases.unlabelled_quarters.peaks(pooled), wanted))
    elif rate_held > wanted or basis == "stretches of failure-free work":
        limit = _with_margin(limit, pooled, cases)
    if (peaks == limit).sum() > 1:
        limit += TIE_MARGIN
    slope, intercept = 1.0, -limit
    if cases.up_to_onset and basis != "unlabelled episodes":
        clean = (cases.clean_executions or usual).peaks(pooled)
        slope, intercept = _platt_scaling(clean, cases.up_to_onset.peaks(pooled))
    blend = replace(blend, slope=slope, intercept=intercept)
    return blend, Threshold(
        score=float(blend.score(np.array(limit, np.float32))),
        false_alarm_rate=rate_held,
        calibrated_on=basis,
        cases=len(usual),
        typical_s=float(np.median([len(steps) for steps in usual.steps])) / rate_hz,
    )


def conformal_threshold(peaks: Float32Array, rate: float) -> tuple[float, float]:
    """A limit that one more such peak exceeds with at most the chance `rate`, and that chance.

    Of n + 1 exchangeable peaks the last exceeds the k-th smallest of the others with chance
    1 - k / (n + 1). With too few peaks the highest must do, and the chance is greater than asked.
    """
    count = len(peaks)
    rank = min(count, count + 1 - math.floor(rate * (count + 1)))
    return float(np.sort(peaks)[rank - 1]), 1 - rank / (count + 1)


def _with_margin(limit: float, pooled: Float32Array, cases: ValidationCases) -> float:
    """Raise a threshold that rests on few or short cases halfway to the weakest failures.

    Those are measured while an alarm is still in time, if most failures show by then.
    """
    if not cases.in_time:
        return limit
    failed = cases.in_time.peaks(pooled)
    if np.median(failed) <= limit:
        failed = cases.while_failing.peaks(pooled)
    return max(limit, (limit + float(np.quantile(failed, WEAK_FAILURE_QUANTILE))) / 2)


def quiet_scale(quarter_peaks: Float32Array) -> tuple[float, float]:
    """Gumbel's a and b for the peak of an episode without failure, where nothing is labelled.

    The law's p-quantile is a - b log(-log p). Failures lurk among the episodes, but they leave the
    lower quantiles of the quarters' peaks nearly alone, and those give a and b.
    """
    low, middle = -np.log(-np.log(QUIET_QUANTILES))
    at_low, at_middle = np.quantile(quarter_peaks, QUIET_QUANTILES)
    spread = max(float(at_middle - at_low) / (middle - low), LEAST_SPREAD)
    return float(at_middle + spread * (math.log(QUARTERS) - middle)), spread


def _extrapolated_limit(quarter_peaks: Float32Array, rate: float) -> float:
    """A threshold for unlabelled data, from a Gumbel distribution fitted to its quiet parts.

    Each term is already on the scale of `quiet_scale`. The pooled peaks are extrapolated too,
    because a term whose peaks have a short tail raises them less than its scale implies.
    """
    standard = -math.log(-math.log(1 - rate))
    centre, spread = quiet_scale(quarter_peaks)
    return min(standard, centre + spread * standard)


def _platt_scaling(clean: Float32Array, failed: Float32Array) -> tuple[float, float]:
    """A slope and an intercept that make an execution's highest score its chance of failing."""
    from sklearn.linear_model import LogisticRegression

    peaks = np.append(clean, failed).astype(float)[:, None]
    fitted = LogisticRegression().fit(peaks, np.arange(len(peaks)) >= len(clean))
    return max(float(fitted.coef_[0, 0]), LEAST_SLOPE), float(fitted.intercept_[0])

"""How late one stream's view of a motion is against another's.

Within a window of about a second, one sensor is close to a linear function of another: a gyro
reads J(q) dq/dt, and J barely changes. So in each window w, each channel c of the target is shifted
by a lag and regressed on the reference, with coefficients of the window's own. With r the share of
the channel's variance left unexplained, the lag minimises

    cost(lag) = sum over w and c of log r(w, c, lag),

which is the Gaussian likelihood when each has its own unknown noise. Windows that a contact spoils,
and channels that hold only noise, are flat in the lag and count for little. Bootstrapping the
windows gives the error.

Six joints that move slowly can mimic almost any second of anything. So one set of coefficients for
all windows is tried first, which is exact where the geometry does not change, as on a mobile base.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial

import numpy as np

from regrasp.align.lag_windows import LagWindows, Sampler, plan_windows, unexplained
from regrasp.align.traces import RelationSet
from regrasp.core.arrays import Float64Array, Int64Array
from regrasp.core.robust import fit_line

FINER = 8
FINE_STEPS = np.arange(FINER) / FINER
CUBIC_WEIGHTS = np.linalg.solve(np.vander([-1, 0, 1, 2]).T, np.vander(FINE_STEPS, 4).T)
"""Of four neighbouring values, for each of the finer points between the middle two."""
LEAST_UNEXPLAINED = 0.002
GOOD_FIT = 0.15
LEAST_CONTRAST = 3.0
LEAST_GOOD_WINDOWS = 3
LEAST_WINDOWS_TO_IMPROVE = 10
LEAST_WINDOWS_FOR_DRIFT = 12
LEAST_DRIFT_ERRORS = 5
RIVAL_DEPTH = 0.75
RESAMPLES = 200
OVERLAP_INFLATION = 1.4
WITHIN_TWO_ERRORS = 0.95
LEAST_CONFIDENCE = 0.8
CLOSE_S = 0.01
FINE_ERROR_S, EXACT_ERROR_S = 0.002, 0.0003
CLOSE_FIT = 0.03
FITS_AS_WELL, FITS_FAR_WORSE = 1.5, 5
WINDOW_SCALES = (1, 3, 8)


@dataclass(frozen=True)
class Lag:
    """The target is `late_s + drift * (t - at_s)` late at time t.

    `confidence` is the share of resamples that agree to within 10 ms or `slack_s`, which is how
    far apart two right clocks may seem: at least half the slower stream's period.
    """

    late_s: float
    drift: float
    at_s: float
    error_s: float
    confidence: float
    unexplained: float
    slack_s: float

    def at(self, time_s: Float64Array) -> Float64Array:
        """How late the target is at each time."""
        return self.late_s + self.drift * (time_s - self.at_s)

    def reversed(self) -> "Lag":
        """The reference's lag behind the target."""
        return replace(self, late_s=-self.late_s, drift=-self.drift)

    def plus(self, onward: "Lag") -> "Lag":
        """The target's lag behind a third stream, given the reference's."""
        return replace(
            self,
            late_s=self.late_s + onward.late_s + onward.drift * (self.at_s - onward.at_s),
            drift=self.drift + onward.drift,
            error_s=float(np.hypot(self.error_s, onward.error_s)),
            confidence=self.confidence * onward.confidence,
            slack_s=max(self.slack_s, onward.slack_s),
        )


def measure_lag(hypotheses: Sequence[RelationSet], most_s: float) -> Lag | None:
    """The lag by the hypothesis that fits best, or None where it is not observable."""
    fit = partial(_at_best_scale, most_s=most_s, sampler=Sampler())
    fits = [fit(hypothesis, is_shared=True) for hypothesis in hypotheses]
    shared = _likeliest(fits)
    if shared and shared.error_s < EXACT_ERROR_S:
        return shared
    # If a close shared fit leaves the lag open, coefficients for each window would only overfit.
    is_close = any(lag and lag.unexplained < CLOSE_FIT for lag in fits)
    if is_close and shared is None:
        return None
    varying = [hypothesis for hypothesis in hypotheses if hypothesis.varies]
    local = _likeliest([fit(hypothesis, is_shared=False) for hypothesis in varying])
    if shared is None or local is None:
        return shared or local
    agree = abs(shared.late_s - local.late_s) < 2 * (shared.error_s + local.error_s)
    is_overfitted = is_close and not agree
    return shared if is_overfitted or shared.error_s < local.error_s else local


def _likeliest(lags: Sequence[Lag | None]) -> Lag | None:
    """Of the confident fits that are about as good as the best, the one with the smallest lag.

    In a steady oscillation, speed is position a quarter period early.
    """
    sure = [lag for lag in lags if lag and lag.confidence >= LEAST_CONFIDENCE]
    least = min((lag.unexplained for lag in sure), default=0)
    alike = [lag for lag in sure if lag.unexplained <= FITS_AS_WELL * least]
    return min(alike, key=lambda lag: abs(lag.late_s), default=None)


def _at_best_scale(
    hypothesis: RelationSet, most_s: float, sampler: Sampler, is_shared: bool
) -> Lag | None:
    """Short windows suit an arm. Where they leave doubt, as in slow motion, longer are tried."""
    lags: list[Lag] = []
    for scale in WINDOW_SCALES:
        windows = plan_windows(hypothesis.relations[0], most_s, scale, is_shared)
        best = _likeliest(lags)
        if len(windows.centres_s) < (LEAST_WINDOWS_TO_IMPROVE if best else LEAST_GOOD_WINDOWS):
            break
        shares = unexplained(hypothesis.relations, windows, sampler, is_shared)
        lag = _best_lag(_best_explained(shares) if is_shared else shares, windows)
        lags.append(lag)
        if lag.confidence >= LEAST_CONFIDENCE and lag.error_s < FINE_ERROR_S:
            break
    return min(lags, key=lambda lag: (lag.confidence < LEAST_CONFIDENCE, lag.error_s), default=None)


def _best_explained(shares: Float64Array) -> Float64Array:
    """Drop the channels that fit far worse than others, as a false lag could fit their residual."""
    least = np.quantile(shares, 0.25, axis=0).min(axis=1).clip(0) + LEAST_UNEXPLAINED
    return shares[:, least <= FITS_FAR_WORSE * least.min()]


def _best_lag(coarse_shares: Float64Array, windows: LagWindows) -> Lag:
    shares = _refine(coarse_shares).clip(0, 1) + LEAST_UNEXPLAINED
    lags_s = (np.arange(shares.shape[-1]) - shares.shape[-1] // 2) * windows.step_s / FINER
    costs = np.log(shares).sum(axis=1)
    at_s = float(np.mean(windows.centres_s))
    times_s = np.subtract(windows.centres_s, at_s)
    drift = _drift(costs, shares, lags_s, times_s)
    shifts_s = drift * times_s
    if drift:
        shifted = zip(shifts_s, costs, strict=True)
        costs = np.array([np.interp(lags_s + shift_s, lags_s, row) for shift_s, row in shifted])
    total = costs.sum(axis=0)
    late_s = float(_lowest(total[None], lags_s)[0])
    places = np.searchsorted(lags_s, late_s + shifts_s).clip(0, len(lags_s) - 1)
    fit = float(np.quantile(shares[np.arange(len(shares)), :, places].min(axis=1), 0.25))
    good_windows = (_fits(shares, places) < GOOD_FIT).sum()
    if good_windows < LEAST_GOOD_WINDOWS or not _has_unique_minimum(total):
        return Lag(late_s, drift, at_s, np.inf, 0.0, fit, windows.period_s / 2)
    misses_s = np.abs(_lowest(_resamples(len(costs)) @ costs, lags_s) - late_s) * OVERLAP_INFLATION
    confidence = float(np.mean(misses_s <= max(CLOSE_S, windows.period_s / 2)))
    error_s = float(np.quantile(misses_s, WITHIN_TWO_ERRORS)) / 2
    return Lag(late_s, drift, at_s, error_s, confidence, fit, windows.period_s / 2)


@lru_cache(maxsize=32)
def _resamples(windows: int) -> Int64Array:
    """How often each bootstrap resample draws each window. The draws are the same for every log."""
    return np.random.default_rng(0).multinomial(windows, np.full(windows, 1 / windows), RESAMPLES)


def _fits(shares: Float64Array, places: Int64Array) -> Float64Array:
    """Each window's least unexplained share at its place, among channels sensitive to the lag."""
    there = shares[np.arange(len(shares)), :, places]
    is_sensitive = shares.max(axis=-1) > LEAST_CONTRAST * there
    return np.asarray(np.where(is_sensitive, there, 1).min(axis=1))


def _drift(
    costs: Float64Array, shares: Float64Array, lags_s: Float64Array, times_s: Float64Array
) -> float:
    """The slope of the windows' own lags over time, or zero where chance could explain it."""
    is_good = _fits(shares, costs.argmin(axis=1)) < GOOD_FIT
    if is_good.sum() < LEAST_WINDOWS_FOR_DRIFT:
        return 0.0
    times_s, own_s = times_s[is_good], _lowest(costs[is_good], lags_s)
    line = fit_line(times_s, own_s)
    error = OVERLAP_INFLATION * line.scatter / (times_s.std() * np.sqrt(len(times_s)))
    return line.slope if abs(line.slope) > LEAST_DRIFT_ERRORS * error else 0.0


def _has_unique_minimum(cost: Float64Array) -> bool:
    """Whether the lowest cost lies inside the search, and no other dip is nearly as deep.

    A gait or a vibration matches itself once every period.
    """
    is_dip = (cost[1:-1] < cost[:-2]) & (cost[1:-1] <= cost[2:])
    best = int(cost.argmin())
    if not FINER <= best < len(cost) - FINER:
        return False
    for dip in map(int, np.flatnonzero(is_dip) + 1):
        ridge = cost[min(dip, best) : max(dip, best) + 1].max()
        if dip != best and ridge - cost[dip] > RIVAL_DEPTH * (ridge - cost[best]):
            return False
    return True


def _lowest(costs: Float64Array, lags_s: Float64Array) -> Float64Array:
    """Where each row is lowest, by a parabola through its three lowest neighbours."""
    rows, best = np.arange(len(costs)), costs.argmin(axis=1).clip(1, len(lags_s) - 2)
    before, at, after = (costs[rows, best + step] for step in (-1, 0, 1))
    fraction = (before - after) / np.maximum(2 * (before - 2 * at + after), 1e-12)
    return np.asarray(lags_s[best] + fraction.clip(-1, 1) * (lags_s[1] - lags_s[0]))


def _refine(curves: Float64Array) -> Float64Array:
    """Curves on a finer grid, by cubic interpolation, less one step at each end."""
    pieces = np.lib.stride_tricks.sliding_window_view(curves, 4, axis=-1) @ CUBIC_WEIGHTS
    return np.concatenate([pieces.reshape(*curves.shape[:-1], -1), curves[..., -2:-1]], axis=-1)

"""Whether the rows of an array could be pieces of one waveform.

A sensor's array keeps each reading in its place, so a row resembles the row before. In a sound each
row is new, swings both ways, and goes on where the row before stopped.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from regrasp.core.arrays import Float64Array
from regrasp.privacy.likeness.pictures import are_bytes

SLOWEST_SOUND_HZ = 7_600
"""A telephone's 8 kHz, less what a log's clock may be off by."""
USUAL_RATES_HZ = (8_000, 11_025, 16_000, 22_050, 24_000, 32_000, 44_100, 48_000, 88_200, 96_000)
RATE_TOLERANCE = 0.01
FEWEST_SAMPLES = 4
FEWEST_ROWS = 3
LONG_ROW = 64
BUFFER = 128
"""Rows this long are judged whatever their rate, since a recorder may keep only some of them."""
WHITE_CONTRAST, TONE_CONTRAST = 0.6, 0.25
"""The least over the greatest mean square difference among lags. In white noise it is 1."""
TONE_ORDER, TONE_ERROR = 4, 0.1
SEVERAL_TIMES = 4
LOUD_COUNTS = 100


def is_enough_for_sound(width: int, rows_per_s: float) -> bool:
    return width >= BUFFER or (width >= FEWEST_SAMPLES and width * rows_per_s >= SLOWEST_SOUND_HZ)


def could_be_sound(runs: Float64Array, rows_per_s: float) -> bool:
    """Judge runs x consecutive rows x samples, all finite. Bytes are also tried in pairs."""
    width = runs.shape[2]
    if not is_enough_for_sound(width, rows_per_s):
        return False
    if is_waveform(runs) or _is_noise_of_a_microphone(runs, width * rows_per_s):
        return True
    if width % 2 or width < 2 * FEWEST_SAMPLES or not are_bytes(runs):
        return False
    if _power(np.diff(runs)) < _power(runs[..., 2:] - runs[..., :-2]):
        return False  # A sample's low byte would be unlike its high byte.
    packed = runs.astype(np.int16, order="C").astype(np.uint8)
    return is_waveform(packed.view("<i2").astype(np.float64))


def is_waveform(runs: Float64Array) -> bool:
    """Whether neighbouring samples are related, as those of a voice or a tone are."""
    width, swing = runs.shape[2], runs - np.median(runs)
    by_lag = _differences(runs)
    if by_lag.min() >= WHITE_CONTRAST * by_lag.max() or not _swings_both_ways(swing):
        return False
    seams = runs[:, 1:, 0] - runs[:, :-1, -1]
    goes_on = _power(seams) <= SEVERAL_TIMES * by_lag[0]
    is_new = _is_new(runs)
    if width < LONG_ROW:
        is_new &= SEVERAL_TIMES * _power(np.diff(runs, axis=1)) > by_lag.max()
        by_place = np.mean(swing**2, axis=(0, 1))
        return is_new and goes_on and bool(by_place.max() <= SEVERAL_TIMES * by_place.min())
    if SEVERAL_TIMES * by_lag.max() < runs.var():  # It drifts, and does not oscillate.
        return False
    if is_new and (not _repeats(runs) or _is_tone(runs)):
        return goes_on or _is_about_zero(runs) or _are_whole(runs)
    return _is_about_zero(runs) and by_lag.min() < TONE_CONTRAST * by_lag.max() and _is_tone(runs)


def _repeats(runs: Float64Array) -> bool:
    """Whether each row is much like the last, as a scan is even while the robot turns."""
    if runs.shape[1] < 2:
        return False
    elsewhere = runs - np.roll(runs, runs.shape[2] // 3, axis=2)
    return bool(2 * np.abs(np.diff(runs, axis=1)).mean() < np.abs(elsewhere).mean())


def _is_tone(runs: Float64Array) -> bool:
    """Whether a recurrence that predicts the samples within rows holds across their ends too.

    A tone whose period divides the row repeats like a sensor's array, and differs only in this.
    """
    if runs.shape[1] < 2:
        return False
    within = sliding_window_view(runs[:, 0], TONE_ORDER + 1, axis=1).reshape(-1, TONE_ORDER + 1)
    across = np.concatenate([runs[:, :-1, -TONE_ORDER:], runs[:, 1:, :1]], axis=2)
    weights = np.append(np.linalg.lstsq(within[:, :-1], within[:, -1])[0], -1)
    least = np.finfo(np.float32).eps * runs.var()
    error = max(_power(within @ weights), least)
    is_predicted = bool(error < TONE_ERROR * runs.var())
    return is_predicted and _power(across @ weights) <= SEVERAL_TIMES * error


def _is_noise_of_a_microphone(runs: Float64Array, samples_per_s: float) -> bool:
    """White noise, in loud counts or within full scale at a rate that sound cards have."""
    if runs.shape[2] < LONG_ROW or not (_is_about_zero(runs) and _is_new(runs)):
        return False
    if _are_whole(runs):
        return bool(runs.std() >= LOUD_COUNTS)
    is_usual = np.isclose(samples_per_s, USUAL_RATES_HZ, RATE_TOLERANCE).any()
    return bool(is_usual and runs.shape[2] >= BUFFER and np.abs(runs).max() <= 1)


def _differences(runs: Float64Array) -> Float64Array:
    """The mean square difference within rows at each lag. What a whole row shares drops out."""
    lags = range(1, min(runs.shape[2] // 2, LONG_ROW) + 1)
    return np.array([_power(runs[..., lag:] - runs[..., :-lag]) for lag in lags])


def _is_new(runs: Float64Array) -> bool:
    """Whether no place in a row has a level of its own, beyond what chance gives so few rows."""
    rows = runs.shape[0] * runs.shape[1]
    if rows < FEWEST_ROWS:
        return _is_about_zero(runs)
    within_rows = runs - runs.mean(axis=2, keepdims=True)
    by_chance = SEVERAL_TIMES * (1 / rows + 1 / LONG_ROW)
    return _power(within_rows.mean(axis=(0, 1))) < min(by_chance, 1 / 2) * _power(within_rows)


def _swings_both_ways(swing: Float64Array) -> bool:
    """A touch or an obstacle moves readings one way only."""
    up, down = _power(swing.clip(min=0)), _power(swing.clip(max=0))
    return max(up, down) <= SEVERAL_TIMES * min(up, down)


def _is_about_zero(runs: Float64Array) -> bool:
    return bool(SEVERAL_TIMES * abs(runs.mean()) < runs.std())


def _are_whole(runs: Float64Array) -> bool:
    return bool((runs == np.rint(runs)).all())


def _power(values: Float64Array) -> float:
    return float(np.vdot(values, values)) / max(1, values.size)

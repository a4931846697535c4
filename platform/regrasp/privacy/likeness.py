"""Whether plain numbers could be a picture or a sound. No name has a say in it.

A picture may be in any type and order of axes. As for sound: a sensor's array keeps each reading in
its place, so a row resembles the row before, while in a sound each row is new, swings both ways,
and goes on where the row before stopped.
"""

from collections.abc import Sequence
from math import isqrt

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from regrasp.core.arrays import Float64Array

FEWEST_PIXELS = 400
"""20 x 20, the smallest face that the detectors are held to."""
MOST_TAXELS = 32 * 32
ASPECTS = ((1, 1), (4, 3), (16, 9))
PLANES = (1, 3, 4)
SHORTEST_LINE = 12
BYTE_LEVELS = 256
FEWEST_LEVELS = 32
OUTLIER_PERCENT = 1
REST_BAND = 0.05
"""Values within this share of the range from their median are background."""
NEIGHBOUR_CONTRAST = 0.6
"""In a picture, neighbours differ by less than this share of what others in a line do."""
SMOOTH_COMPONENTS = 4
LEAST_DETAIL = 0.001
"""The share of a picture's variance that is neither a few smooth blobs nor noise."""
UNTOUCHED_SHARE = 0.25
"""At least this share of a tactile pad stays at its resting level, within its noise."""
BYTES_SPREAD = BYTE_LEVELS / 3
"""A file's bytes and a scene's colours spread wider than this, and a sensor's noise does not."""
TELLING_SHARE = 0.2
COLOUR_CORRELATION = 0.6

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


def could_be_pictures(rows: Sequence[Float64Array], is_scan: bool = False) -> bool:
    """Judge sample rows by their size and range, and else by what a fifth of them show.

    `is_scan` says that the type of message is a laser scan, whose echoes are often bytes.
    """
    rows = [row for row in rows if np.isfinite(row).sum() >= FEWEST_PIXELS]
    if not rows:
        return False
    if not is_scan and all(_has_size_of_picture(len(row)) and _is_in_range(row) for row in rows):
        return True
    rest = min(rows, key=np.nanmean)
    telling = sum(_could_be_picture(row, is_scan) and not _is_touch(row, rest) for row in rows)
    return telling >= TELLING_SHARE * len(rows)


def could_be_colours(points: Float64Array) -> bool:
    """Whether what was taken for x, y and z along the last axis could be red, green and blue.

    The colours of a scene rise and fall together, and the coordinates of its surfaces do not.
    """
    triples = points.reshape(-1, points.shape[-1])[:, :3]
    triples = triples[np.isfinite(triples).all(axis=1)]
    if len(triples) < FEWEST_LEVELS or not np.ptp(triples, axis=0).all():
        return False
    if are_bytes(triples) or np.corrcoef(triples.T).min() > COLOUR_CORRELATION:
        return True
    return _is_in_range(triples) and (points.ndim > 2 or _could_be_picture(triples[:, 1]))


def are_bytes(values: Float64Array) -> bool:
    """Whether all are whole numbers that fit in 8 bits, with or without a sign."""
    low, high = values.min(), values.max()
    fits = (low >= 0 and high < BYTE_LEVELS) or -BYTE_LEVELS / 2 <= low <= high < BYTE_LEVELS / 2
    return bool(fits and (values == np.rint(values)).all())


def _has_size_of_picture(count: int) -> bool:
    """Whether so many values fill a picture of usual proportions, and exceed a tactile grid."""
    units = (planes * wide * high for planes in PLANES for wide, high in ASPECTS)
    return count > MOST_TAXELS and any(isqrt(count // unit) ** 2 * unit == count for unit in units)


def _is_in_range(row: Float64Array) -> bool:
    values = row[np.isfinite(row)]
    return bool(values.min() >= 0 and (values.max() <= 1 or are_bytes(values)))


def _could_be_picture(row: Float64Array, is_scan: bool = False) -> bool:
    """Whether a row is largely foreground, and either reshapes into detailed lines or is bytes.

    A tactile grid is mostly at rest or smooth. A scan and an embedding have no line length.
    """
    values = row[np.isfinite(row)]
    low, median, high = np.percentile(values, [OUTLIER_PERCENT, 50, 100 - OUTLIER_PERCENT])
    if high == low:
        return False
    levels = (np.where(np.isfinite(row), row, median).clip(low, high) - median) / (high - low)
    if np.count_nonzero(np.abs(levels) > REST_BAND) < min(len(row) / 2, FEWEST_PIXELS):
        return False
    if width := _line_length(levels):
        lines = levels[: len(levels) // width * width].reshape(-1, width)
        return _detail(lines) >= LEAST_DETAIL
    return not is_scan and are_bytes(values) and bool(high - low > BYTES_SPREAD)


def _is_touch(row: Float64Array, rest: Float64Array) -> bool:
    """Whether a small grid only rises from a resting row that shows nothing, and only in part.

    The edge of a tool has as much detail as a small face, but light changes all of a picture.
    """
    if not len(row) == len(rest) <= MOST_TAXELS:
        return False
    rise = row - rest
    low, high = np.nanpercentile(rise, [OUTLIER_PERCENT, 100 - OUTLIER_PERCENT])
    noise = max(-low, 0)
    is_in_part = np.mean(rise <= noise + high * OUTLIER_PERCENT / 100) >= UNTOUCHED_SHARE
    return bool(is_in_part and noise < high / 3 and not _could_be_picture(rest))


def _line_length(levels: Float64Array) -> int | None:
    """The lag at which the values resemble themselves again, as a line does the line below."""
    count = len(levels)
    lags = np.arange(1, count // SHORTEST_LINE + 1)
    if len(lags) < SHORTEST_LINE:
        return None
    products = np.fft.irfft(np.abs(np.fft.rfft(levels, 2 * count)) ** 2)[lags]
    energy = np.cumsum(levels**2)
    differences = energy[count - 1 - lags] + energy[-1] - energy[lags - 1] - 2 * products
    differences /= count - lags
    contrast = differences / np.maximum.accumulate(differences)
    best = int(contrast[SHORTEST_LINE - 1 :].argmin()) + SHORTEST_LINE - 1
    beside = differences[: max(PLANES)].min() / differences[:best].max()
    return int(lags[best]) if max(contrast[best], beside) < NEIGHBOUR_CONTRAST else None


def _detail(lines: Float64Array) -> float:
    """What is left of the variance without the largest components, and is shared between lines."""
    left, weights, right = np.linalg.svd(lines, full_matrices=False)
    weights[:SMOOTH_COMPONENTS] = 0
    rest = left * weights @ right
    return float((rest[1:] * rest[:-1]).mean() / lines.var())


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

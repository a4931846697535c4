"""Fit the envelope: limits around failure-free work, wide enough for held-out groups."""

from collections.abc import Sequence

import numpy as np
import torch

from regrasp.align.channels import held_values
from regrasp.core.arrays import BoolArray, Float32Array, Float64Array
from regrasp.core.records import Signals
from regrasp.core.signals import has_news
from regrasp.models.cameras import is_of_media
from regrasp.models.families.novelty import DRIFTING_SHARE, drift_share
from regrasp.models.segments import CLEAN, USUAL, steps_of
from regrasp.models.training_data import TrainingSequence
from regrasp_runtime.envelope import NO_LIMIT, Envelope, jumps_of, still_counts
from regrasp_runtime.inputs import InputMap

MARGINS = (3, 3, 4)
"""The limits of reach, jump and stillness are at least so many times the greatest seen."""
KNOWN_MARGIN = 9
HELD_OUT_MARGIN, HELD_OUT_QUANTILE = 1.5, 0.95
FEWEST_STILL_STEPS = 2
RESTING_SHARE = 0.1
"""A channel that is constant for this share of an episode gets no limit on stillness."""


def extremes_of(sequence: TrainingSequence, signals: Signals, inputs: InputMap) -> Float32Array:
    """Figures x channels, less their offsets.

    Of the clean steps: the lowest and highest value, the greatest jump and the longest stillness.
    Then of all steps: the lowest and highest value, and the greatest jump.
    """
    held = held_values(signals, inputs)
    clean = steps_of(sequence.segments, CLEAN + USUAL, sequence.entry.steps)
    jumps = jumps_of(held, np.vstack([held[0, :1] * np.nan, held[0, :-1]]))
    of_clean = (-held[1], held[2], jumps, still_counts(jumps, has_news(signals)))
    peaks = [np.fmax.reduce(rows[clean], initial=np.nan) for rows in of_clean]
    of_all = np.fmin.reduce(held[1]), *np.fmax.reduce([held[2], jumps], axis=1)
    return np.array([-peaks[0], *peaks[1:], *of_all])


def fit_envelope(
    channels: Sequence[str], extremes: Float32Array, sequences: Sequence[TrainingSequence]
) -> Envelope:
    """From sequences x figures x channels, in order of time.

    Each fold is held against the limits of the others, and the limits widen until it would pass.
    Cameras have none, as light changes. Nor has the level of a channel that drifts.
    """
    folds = np.array([sequence.entry.fold for sequence in sequences])
    ratios = np.zeros((len(sequences), len(MARGINS), len(channels)))
    for fold in np.unique(folds):
        middle, limits = _limits(extremes[folds != fold])
        own = extremes[folds == fold]
        reach = np.fmax(own[:, 1] - middle, middle - own[:, 0])
        ratios[folds == fold] = np.nan_to_num(np.stack([reach, own[:, 2], own[:, 3]], 1) / limits)
    middle, limits = _limits(extremes)
    is_watched = _is_watched(channels, extremes, sequences)
    ratios *= is_watched
    common = np.quantile(ratios.max(axis=2), HELD_OUT_QUANTILE, axis=0)[:, None]
    limits *= np.maximum(HELD_OUT_MARGIN * np.maximum(ratios.max(axis=0), common), 1)
    lowest, (highest, jump) = np.fmin.reduce(extremes[:, 4]), np.fmax.reduce(extremes[:, 5:])
    widest = np.fmax(highest - middle, middle - lowest)
    # What labelled failures have reached is for the learned detectors to judge.
    limits[:2] = np.fmax(limits[:2], HELD_OUT_MARGIN * np.array([widest, jump]))
    known = np.fmax(KNOWN_MARGIN * widest, limits[0])
    table = np.where([*is_watched, is_watched[0]], [*limits, known], NO_LIMIT).clip(max=NO_LIMIT)
    return Envelope(*(tuple(row.tolist()) for row in (middle, *table)))


def _limits(extremes: Float32Array) -> tuple[Float64Array, Float64Array]:
    """Each channel's middle and limits. One that never moves gets none, as it may be a setting."""
    low = np.fmin.reduce(extremes[:, 0], initial=np.nan).astype(np.float64)
    high, jump, still = np.fmax.reduce(extremes[:, 1:4], initial=np.nan).astype(np.float64)
    limits = np.array([(high - low) / 2, jump, np.fmax(still, FEWEST_STILL_STEPS)])
    limits = np.where(limits > 0, limits * np.array(MARGINS)[:, None], NO_LIMIT)
    return np.nan_to_num((low + high) / 2), limits


def _is_watched(
    channels: Sequence[str], extremes: Float32Array, sequences: Sequence[TrainingSequence]
) -> BoolArray:
    is_sensor = ~np.array([*map(is_of_media, channels)])
    middles = torch.from_numpy(extremes[:, 0] + extremes[:, 1]) / 2
    between = drift_share(middles) * (middles - middles.nanmean(0)).square().nanmean(0).sqrt()
    deviation = (np.fmax.reduce(extremes[:, 1]) - np.fmin.reduce(extremes[:, 0])) / 4
    is_drifting = between.numpy() > DRIFTING_SHARE * deviation
    steps = np.median([sequence.entry.steps for sequence in sequences])
    is_restless = np.fmax.reduce(extremes[:, 3]) <= RESTING_SHARE * steps
    return np.array([is_sensor & ~is_drifting, is_sensor, is_sensor & is_restless])

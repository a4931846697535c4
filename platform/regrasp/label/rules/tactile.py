"""When a sensor is loaded, and when the load slides across a tactile pad."""

import re
from collections import defaultdict

import numpy as np

from regrasp.core.arrays import Float64Array, Int64Array
from regrasp.core.series import Series, Span, merge, runs, smooth, to_ns
from regrasp.profile.rules import RuleSettings

REST_PERCENTILES = (2, 10)
SIGMAS_BETWEEN_REST_PERCENTILES = 0.77
NOISELESS_SHARE = 0.002
"""Stands for the noise, as a share of the range, where a sensor at rest reads a constant."""
FEWEST_TAXELS = 4
SETTLING_S = 0.15
PATTERN_SMOOTHING_S = 0.05
PATTERN_NOISE_FACTOR = 2.0


def loaded_spans(time_ns: Int64Array, level: Float64Array, settings: RuleSettings) -> list[Span]:
    """The spans in which a level stands clear of its rest, which is its lowest tenth.

    The noise is the spread of that tenth: steps between samples understate it in filtered signals.
    A span must pass the threshold once, and lasts while the level stays above half of it.
    """
    lowest, rest = np.percentile(level, REST_PERCENTILES)
    noise = (rest - lowest) / SIGMAS_BETWEEN_REST_PERCENTILES or NOISELESS_SHARE * np.ptp(level)
    threshold = settings.contact_sigmas * noise
    shortest_ns = to_ns(settings.shortest_contact_s)
    spans: list[Span] = []
    for first, last in runs(level > rest + threshold / 2):
        if level[first : last + 1].max() > rest + threshold:
            spans.append((int(time_ns[first]), int(time_ns[last])))
    return [(start, end) for start, end in merge(spans, shortest_ns) if end - start >= shortest_ns]


def taxel_arrays(tactile: Series) -> list[Series]:
    """The pads of a stream, each less its rest. A pad's channels differ only in a last number."""
    columns = defaultdict(list)
    for column, channel in enumerate(tactile.channels):
        columns[re.sub(r"\d+(?=\D*$)", "", channel)].append(column)
    level = tactile.values.mean(axis=1)
    rest = np.median(tactile.values[level <= np.percentile(level, REST_PERCENTILES[1])], axis=0)
    load = tactile.values - rest
    return [
        Series(
            tactile.time_ns,
            load[:, pad],
            tuple(f"{tactile.stream}:{tactile.channels[column]}" for column in pad),
        )
        for pad in columns.values()
        if len(pad) >= FEWEST_TAXELS
    ]


def first_slide_ns(pad: Series, contact: Span, settings: RuleSettings) -> int | None:
    """When the load's pattern has left that of the settled grasp. Squeezing only scales it."""
    settling_ns = to_ns(SETTLING_S)
    first, after = np.searchsorted(
        pad.time_ns, [contact[0] + settling_ns, contact[1] - settling_ns]
    )
    if after - first < 2:
        return None
    time_ns = pad.time_ns[first:after]
    load = np.maximum(smooth(time_ns, pad.values[first:after], PATTERN_SMOOTHING_S), 0)
    total = load.sum(axis=1)
    pattern = load / np.maximum(total, np.finfo(float).tiny)[:, None]
    settled = np.median(pattern[time_ns <= time_ns[0] + settling_ns], axis=0)
    moved_share = np.abs(pattern - settled).sum(axis=1) / 2
    jitter = np.median(np.abs(np.diff(pad.values[first:after], axis=0)).sum(axis=1)) / 2
    has_moved = moved_share > settings.slip_share
    has_moved &= moved_share * total > PATTERN_NOISE_FACTOR * jitter
    return int(time_ns[has_moved.argmax()]) if has_moved.any() else None

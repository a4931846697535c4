"""Readings cut off at the end of a sensor's range."""

from collections.abc import Iterator

import numpy as np

from regrasp.check.holds import NEIGHBOURS, DistinctReadings, Hold
from regrasp.check.log import Channel, CheckedLog, Stream
from regrasp.check.runs import bursts_of, is_noisy
from regrasp.core.quantities import MEASURED, Quantity
from regrasp.core.records import Finding, Severity
from regrasp.core.units import NS_PER_S

FEWEST_ROWS = 3
PILE_UP = 3
"""How many times more rows lie at the limit than at any of the values next to it."""
LEVELS_COMPARED = 4
USUAL_HOLDS = 0.95
MOST_HOLDS_EXAMINED = 20
SPOILING_SHARE = 0.5
MAY_CRUISE = (Quantity.VELOCITY, Quantity.UNKNOWN)


def find_saturation(checked: CheckedLog) -> Iterator[Finding]:
    """Flat tops. A collision that saturates a sensor is data, so only lasting ones are errors.

    Positions are left out: a joint at its stop is no defect.
    """
    for stream in checked.streams:
        for channel in stream.channels.values():
            if channel.quantity in MEASURED and channel.quantity is not Quantity.POSITION:
                readings = DistinctReadings(channel)
                for limit in set(readings.extremes):
                    if _is_cut_off(readings, limit):
                        yield from _describe(stream, channel, limit)


def _is_cut_off(readings: DistinctReadings, limit: float) -> bool:
    at_limit = readings.values == limit
    rows = readings.lengths[at_limit].sum()
    farthest = max(map(abs, readings.extremes))
    if rows < FEWEST_ROWS or len(readings.starts) < NEIGHBOURS or abs(limit) < farthest / 10:
        return False
    if limit * (limit - sum(readings.extremes) / 2) <= 0:  # the end nearer to zero is a baseline
        return False
    levels, counts = np.unique(readings.channel.values, return_counts=True)
    next_to_it = counts[np.argsort(np.abs(levels - limit))[1 : LEVELS_COMPARED + 1]]
    # A median filter flattens every peak, and not only the highest.
    usual_rows = np.quantile(readings.lengths[~at_limit], USUAL_HOLDS)
    if len(levels) < NEIGHBOURS or rows < PILE_UP * max(next_to_it.max(), usual_rows):
        return False
    holds = sorted(readings.holds(at_limit), key=lambda hold: -hold.length)
    return any(map(_is_a_flat_top, holds[:MOST_HOLDS_EXAMINED]))


def _is_a_flat_top(hold: Hold) -> bool:
    readings = hold.readings
    noisy = any(is_noisy(readings.values[side]) for side in hold.sides)
    if readings.channel.quantity in MAY_CRUISE and not noisy:
        return False
    return hold.length > 1 and (hold.begins_abruptly or (noisy and hold.index < NEIGHBOURS))


def _describe(stream: Stream, channel: Channel, limit: float) -> Iterator[Finding]:
    at_limit = channel.values == limit
    spoils = at_limit.mean() > SPOILING_SHARE and stream.matters(channel)
    severity: Severity = "error" if spoils else "warning"
    for first, last, count in bursts_of(at_limit, channel.time_ns, NS_PER_S):
        message = (
            f"{channel.name} is cut off at {limit:.4g} in {count} samples, so the true peak is "
            "unknown. Widen the sensor's range, or take a sensor that has a wider one."
        )
        span = int(channel.time_ns[first]), int(channel.time_ns[last])
        yield Finding("saturation", severity, message, stream.name, *span, float(limit))

"""Summary statistics of each episode, stream and channel, for the checks that compare logs."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from regrasp.check.log import Channel, CheckedLog, Stream, matches, rows_between
from regrasp.check.runs import is_noisy
from regrasp.core.arrays import Float64Array, Int64Array
from regrasp.core.records import Episode
from regrasp.core.roles import MEASURED, MOST_CHANNELS, Quantity
from regrasp.core.schemas import FIGURES
from regrasp.core.units import NS_PER_S
from regrasp.ingest.copies.sketch import sketch

BASELINE_NS = NS_PER_S // 2
MOST_SAMPLES_FOR_A_MEDIAN = 2048
PAUSE_INTERVALS = 20
FEWEST_FOR_A_RATE = 10
"""The `rate_hz` of fewer messages is not judged."""
Row = dict[str, Any]


def measure(checked: CheckedLog) -> pa.Table:
    """The log's rows of `FIGURES`."""
    chosen = {stream: _channels_to_measure(checked, stream) for stream in checked.streams}
    rows = [
        {"log_id": episode.log_id, "episode_id": episode.episode_id, **row}
        for episode in checked.episodes
        for row in _episode_rows(episode, chosen)
    ]
    return pa.Table.from_pylist(rows, FIGURES)


def _channels_to_measure(checked: CheckedLog, stream: Stream) -> list[Channel]:
    ranges = checked.profile.checks.ranges
    limited = [limits.channel for limits in ranges if matches(stream.name, [limits.stream])]
    quantities = {channel.quantity for channel in stream.channels.values()}
    is_calibration = Quantity.CALIBRATION in quantities
    return [
        channel
        for index, channel in enumerate(stream.channels.values())
        if index < MOST_CHANNELS or is_calibration or matches(channel.name, limited)
    ]


def _episode_rows(episode: Episode, chosen: dict[Stream, list[Channel]]) -> Iterator[Row]:
    readings: list[Float64Array] = []
    has_noise = False
    for stream, channels in chosen.items():
        time_ns = stream.time_ns[rows_between(stream.time_ns, *episode.span_ns)]
        yield {"stream": stream.name, "count": len(time_ns), "rate_hz": _rate_hz(time_ns)}
        for channel in channels:
            time_ns, values = _finite_part(channel, episode)
            row = {"stream": stream.name, "channel": channel.name, "quantity": channel.quantity}
            row_figures = _channel_figures(time_ns, values) if len(values) else {"count": 0}
            yield row | row_figures
            if channel.quantity in MEASURED or channel.quantity is Quantity.COMMAND:
                readings.append(values)
                has_noise |= bool(row_figures.get("noisy"))
    yield {"noisy": has_noise, "sketch": sketch(readings)}


def _finite_part(channel: Channel, episode: Episode) -> tuple[Int64Array, Float64Array]:
    rows = rows_between(channel.time_ns, *episode.span_ns)
    if channel.quantity is Quantity.CALIBRATION and rows.start == rows.stop:
        rows = slice(max(rows.start - 1, 0), max(rows.start, 1))  # sent once, and still in force
    time_ns, values = channel.time_ns[rows], channel.values[rows]
    finite = np.isfinite(values)
    return (time_ns, values) if finite.all() else (time_ns[finite], values[finite])


def _rate_hz(time_ns: Int64Array) -> float | None:
    """Messages per second while the stream runs. Its pauses are findings of their own."""
    intervals = np.diff(time_ns)
    if not intervals.any():
        return None
    longest_ns = max(PAUSE_INTERVALS * _median(intervals[intervals > 0]), NS_PER_S / 4)
    running = intervals[intervals <= longest_ns]
    return len(running) * NS_PER_S / int(running.sum())


def _channel_figures(time_ns: Int64Array, values: Float64Array) -> Row:
    lowest, highest = values.argmin(), values.argmax()
    steps = np.abs(np.diff(values))
    return {
        "count": len(values),
        "min": values[lowest],
        "max": values[highest],
        "min_ns": time_ns[lowest],
        "max_ns": time_ns[highest],
        "mean": values.mean(),
        "std": values.std(),
        "magnitude": _median(np.abs(values)),
        "step": _median(steps[steps > 0]),
        "baseline": _median(values[: time_ns.searchsorted(time_ns[0] + BASELINE_NS, "right")]),
        "noisy": is_noisy(values[:MOST_SAMPLES_FOR_A_MEDIAN]),
    }


def _median(values: Float64Array | Int64Array) -> float:
    """The median of an evenly spaced sample of the values, or 0 if there are none."""
    sample = np.sort(values[:: len(values) // MOST_SAMPLES_FOR_A_MEDIAN + 1])
    return float(sample[len(sample) // 2]) if len(sample) else 0.0

"""Channels held on one grid, so that a row knows only what had arrived by its time."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any

import numpy as np
import pyarrow as pa

from regrasp.align.inputs import input_channels
from regrasp.arrays import BoolArray, FloatArray, Int64Array
from regrasp.errors import ProfileError
from regrasp.profile.schema import Profile
from regrasp.records import Example, Log, Signals
from regrasp.units import NS_PER_S
from regrasp_runtime.hold import FIGURES, hold
from regrasp_runtime.scans import FIRST_BEAM, nearest_returns

MOST_VALUES = 500_000_000
"""Steps times channels. The four arrays of such a grid take 14 GB, or 8 GB in float32."""
ROUNDING_NS = 10_000
"""Times that were once floats are off by less, so a row meant for a step never misses it."""
AGE_PRECISION_NS = 1_000
SILENT_AFTER_INTERVALS = 3


def hold_signals(
    log: Log, profile: Profile, times: Mapping[str, Int64Array] | None = None
) -> Signals:
    """The channels that a model may see, held by receive time or by the corrected `times`.

    A sample that is null or not finite counts as not having arrived.
    """
    log = _with_nearest_returns(log)
    inputs = input_channels(log, profile)
    arrivals = {stream: (times or {}).get(stream, log.times(stream)) for stream in log.streams}
    grid_ns = _grid(log, list(arrivals.values()), len(inputs), profile)
    held = np.empty((FIGURES, len(inputs), len(grid_ns)), _exact_type(log, inputs))
    age_s = np.empty(held.shape[1:], np.float32)
    first = 0
    for stream, members in groupby(inputs, key=lambda member: member[0]):
        channels = [channel for _, channel in members]
        order = slice(None) if times is None else np.argsort(arrivals[stream], kind="stable")
        values = (_values(log, stream, channel)[order] for channel in channels)
        places = slice(first, first + len(channels))
        hold(arrivals[stream][order], values, grid_ns, held[:, places], age_s[places])
        first += len(channels)
    names = tuple(f"{stream}:{channel}" for stream, channel in inputs)
    last, low, high = held.transpose(0, 2, 1)
    return Signals(grid_ns, names, last, low, high, age_s.T)


def _exact_type(log: Log, inputs: Sequence[tuple[str, str]]) -> type[np.floating[Any]]:
    """Float32 takes half the memory, and serves if no channel's own type has more digits."""
    types = {log.streams[stream].field(channel).type for stream, channel in inputs}
    is_narrow = all(each == pa.float32() or each.bit_width <= 16 for each in types)
    return np.float32 if is_narrow else np.float64


def _with_nearest_returns(log: Log) -> Log:
    """They come before a scan's beams, of which a model may have no room for all."""
    streams = dict(log.streams)
    for name, table in log.streams.items():
        if FIRST_BEAM in table.column_names:
            scan = {channel: table[channel].to_numpy() for channel in log.channels(name)}
            with np.errstate(over="ignore"):
                nearest = nearest_returns(scan)
            for channel, values in nearest.items():
                streams[name] = streams[name].add_column(0, channel, [values])
    return replace(log, streams=streams)


def grid_steps(profile: Profile) -> tuple[int, int]:
    """The length of a step in nanoseconds, and how many steps follow the latest message."""
    settings = profile.align
    if settings.rate_hz is None:
        raise ProfileError("The profile has no grid rate. Set rate_hz in its [align] section.")
    step_ns = round(NS_PER_S / settings.rate_hz)
    return step_ns, int(settings.max_silence_s * NS_PER_S) // step_ns


def between(signals: Signals, start_ns: int, end_ns: int) -> Signals:
    """The steps of a span, both ends included.

    A step that straddles an end goes with its newest sample. So a span keeps the step that holds
    its last sample, and spans that share no sample share no step.
    """
    first = int(np.searchsorted(signals.time_ns, start_ns))
    last = int(np.searchsorted(signals.time_ns, end_ns, side="right"))
    first += _holds_nothing_after(signals, first, start_ns - AGE_PRECISION_NS)
    last += _holds_nothing_after(signals, last, end_ns + AGE_PRECISION_NS)
    return take(signals, slice(first, last))


def select(signals: Signals, channels: Sequence[str]) -> Signals:
    """The named channels in that order. One that the signals lack is NaN throughout."""
    if tuple(channels) == signals.channels:
        return signals
    places = {channel: index for index, channel in enumerate(signals.channels)}
    targets = [index for index, channel in enumerate(channels) if channel in places]
    sources = [places[channels[index]] for index in targets]
    arrays = {}
    for name, array in _arrays(signals).items():
        arrays[name] = np.full((len(array), len(channels)), np.nan, array.dtype)
        arrays[name][:, targets] = array[:, sources]
    return Signals(signals.time_ns, tuple(channels), **arrays)


def take(signals: Signals, steps: slice) -> Signals:
    """Some consecutive steps."""
    arrays = {name: array[steps] for name, array in _arrays(signals).items()}
    return Signals(signals.time_ns[steps], signals.channels, **arrays)


def with_history(example: Example, steps: int) -> tuple[Signals, int]:
    """An episode's signals, led by at most so many earlier steps of its log, and their number."""
    signals, history = example.signals, example.history
    if history is None or not steps:
        return signals, 0
    lead = select(take(history, slice(-steps, None)), signals.channels)
    arrays = {name: np.vstack([old, getattr(signals, name)]) for name, old in _arrays(lead).items()}
    joined = Signals(np.append(lead.time_ns, signals.time_ns), signals.channels, **arrays)
    return joined, len(lead.time_ns)


def has_news(signals: Signals) -> BoolArray:
    """Steps x channels: whether a sample arrived in the step. One of unknown age is taken to."""
    step_s = np.diff(signals.time_ns).min(initial=np.iinfo(np.int64).max) / NS_PER_S
    return np.asarray(~(signals.age_s > step_s) & np.isfinite(signals.last))


def is_recorded(signals: Signals) -> BoolArray:
    """For each step, whether any sensor was still sending. The grid runs on into a silence."""
    with_news = signals.time_ns[has_news(signals).any(axis=1)]
    if len(with_news) < 2:
        return np.ones(len(signals.time_ns), np.bool_)
    newest = np.maximum(with_news.searchsorted(signals.time_ns, "right") - 1, 0)
    patience_ns = SILENT_AFTER_INTERVALS * np.median(np.diff(with_news))
    return np.asarray(signals.time_ns - with_news[newest] <= patience_ns)


def _holds_nothing_after(signals: Signals, step: int, time_ns: int) -> bool:
    """Whether samples arrived in a step, and all of them by a time."""
    if step == len(signals.time_ns) or np.isnan(signals.age_s[step]).all():
        return False
    newest_ns = signals.time_ns[step] - round(float(np.nanmin(signals.age_s[step])) * NS_PER_S)
    is_news = step == 0 or newest_ns > signals.time_ns[step - 1] + AGE_PRECISION_NS
    return bool(is_news and newest_ns <= time_ns)


def _arrays(signals: Signals) -> dict[str, Any]:
    return {"last": signals.last, "low": signals.low, "high": signals.high, "age_s": signals.age_s}


def _values(log: Log, stream: str, channel: str) -> FloatArray:
    return np.asarray(log.streams[stream][channel].to_numpy(), np.float64)


def _grid(log: Log, arrivals: list[Int64Array], channels: int, profile: Profile) -> Int64Array:
    """Whole steps from the first message, but for those that follow the latest by too long."""
    step_ns, patience = grid_steps(profile)
    origin_ns = log.span_ns[0] + ROUNDING_NS
    steps = [_steps_with_news(each - origin_ns, step_ns) for each in arrivals]
    occupied = np.unique(np.concatenate(steps))
    lengths = np.minimum(np.diff(occupied, append=occupied[-1] + 1), patience + 1)
    if lengths.sum() * max(channels, 1) > MOST_VALUES:
        raise ProfileError(
            f"{log.name}: {lengths.sum():,} steps of {channels} channels are more than the "
            f"{MOST_VALUES:,} values that a grid may hold. Lower rate_hz in [align], or exclude "
            "channels."
        )
    skipped = occupied - (np.cumsum(lengths) - lengths)
    grid_ns: Int64Array = (np.arange(lengths.sum()) + np.repeat(skipped, lengths)) * step_ns
    return origin_ns + grid_ns


def _steps_with_news(arrival_ns: Int64Array, step_ns: int) -> Int64Array:
    steps = (arrival_ns - 1) // step_ns + 1
    changes: Int64Array = steps[1:][steps[1:] != steps[:-1]]
    return np.append(steps[:1], changes)

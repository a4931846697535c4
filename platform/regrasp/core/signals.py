"""Slice signals by time and channel, find silences, and convert to and from a wide table."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import DTypeLike

from regrasp.core.arrays import BoolArray, FloatArray
from regrasp.core.records import Example, Signals
from regrasp.core.units import NS_PER_S

ROUNDING_NS = 10_000
"""Times that were once floats are off by less, so a row meant for a step never misses it."""
AGE_PRECISION_NS = 1_000
SILENT_AFTER_INTERVALS = 3

TIME = "time_ns"
SUFFIXES = {"last": "", "low": ":min", "high": ":max", "age_s": ":age_s"}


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


def to_wide(signals: Signals, dtype: DTypeLike = np.float64) -> pa.Table:
    """`time_ns`, then for each channel its last value, `:min`, `:max` and, as float32, `:age_s`."""
    columns = {
        channel + suffix: np.ascontiguousarray(
            getattr(signals, field)[:, index], np.float32 if field == "age_s" else dtype
        )
        for index, channel in enumerate(signals.channels)
        for field, suffix in SUFFIXES.items()
    }
    return pa.table({TIME: signals.time_ns, **columns})


def from_wide(table: pa.Table, channels: Sequence[str]) -> Signals:
    """The named channels of a wide table. A column that it lacks is NaN."""
    present = set(table.column_names)

    def matrix(suffix: str) -> FloatArray:
        values = np.full((len(table), len(channels)), np.nan)
        for index, channel in enumerate(channels):
            if channel + suffix in present:
                values[:, index] = table[channel + suffix].to_numpy()
        return values

    time_ns, (last, low, high, age_s) = table[TIME].to_numpy(), map(matrix, SUFFIXES.values())
    return Signals(time_ns, tuple(channels), last, low, high, age_s.astype(np.float32))

"""Channels held on one grid, so that a row knows only what had arrived by its time."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any

import numpy as np
import pyarrow as pa

from regrasp.align.work import find_work
from regrasp.core.arrays import Int64Array
from regrasp.core.errors import ProfileError
from regrasp.core.records import Log, Signals
from regrasp.core.series import during, to_ns
from regrasp.core.signals import ROUNDING_NS
from regrasp.core.units import NS_PER_S
from regrasp.profile.model_inputs import input_channels
from regrasp.profile.schema import Profile
from regrasp_runtime.hold import FIGURES, hold
from regrasp_runtime.scans import FIRST_BEAM, nearest_returns

MOST_VALUES = 500_000_000
"""Steps times channels. The four arrays of such a grid take 14 GB, or 8 GB in float32."""


def hold_signals(
    log: Log,
    profile: Profile,
    times: Mapping[str, Int64Array] | None = None,
    learned: Collection[str] = (),
) -> Signals:
    """The channels that a model may see, held by receive time or by the corrected `times`.

    A sample that is null or not finite counts as not having arrived. `learned` has the channels
    of a trained model, which may be from before an `intervention` flag was kept from models.
    """
    log = _with_nearest_returns(log, profile.logs.as_stored)
    inputs = input_channels(log, profile, set(learned))
    arrivals = {stream: (times or {}).get(stream, log.times(stream)) for stream in log.streams}
    grid_ns = _grid(log, list(arrivals.values()), len(inputs), profile)
    held = np.empty((FIGURES, len(inputs), len(grid_ns)), _exact_type(log, inputs))
    age_s = np.empty(held.shape[1:], np.float32)
    first = 0
    for stream, members in groupby(inputs, key=lambda member: member[0]):
        channels = [channel for _, channel in members]
        order = slice(None) if times is None else np.argsort(arrivals[stream], kind="stable")
        table = log.streams[stream]
        values = (np.asarray(table[name].to_numpy(), np.float64)[order] for name in channels)
        places = slice(first, first + len(channels))
        hold(arrivals[stream][order], values, grid_ns, held[:, places], age_s[places])
        first += len(channels)
    names = tuple(f"{stream}:{channel}" for stream, channel in inputs)
    last, low, high = held.transpose(0, 2, 1)
    return Signals(grid_ns, names, last, low, high, age_s.T)


def _exact_type(log: Log, inputs: Sequence[tuple[str, str]]) -> type[np.floating[Any]]:
    """Float32 takes half the memory, and serves if no channel's own type has more digits."""
    types = {log.streams[stream].field(channel).type for stream, channel in inputs}
    is_narrow = all(kind == pa.float32() or kind.bit_width <= 16 for kind in types)
    return np.float32 if is_narrow else np.float64


def _with_nearest_returns(log: Log, as_stored: bool) -> Log:
    """Put each scan's nearest returns before its beams, since a model may not take every beam."""
    streams = dict(log.streams)
    for name, table in log.streams.items():
        if FIRST_BEAM in table.column_names:
            scan = {channel: table[channel].to_numpy() for channel in log.channels(name)}
            with np.errstate(over="ignore"):
                nearest = nearest_returns(scan, as_stored=as_stored)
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


def _grid(log: Log, arrivals: list[Int64Array], channels: int, profile: Profile) -> Int64Array:
    """Even steps from the first message, skipping silences longer than `max_silence_s`.

    Far from the work, a message in the background does not end a silence.
    """
    step_ns, most_silent_steps = grid_steps(profile)
    origin_ns = log.span_ns[0] + ROUNDING_NS
    steps = [_steps_with_samples(arrival_ns - origin_ns, step_ns) for arrival_ns in arrivals]
    occupied = np.unique(np.concatenate(steps))
    if (work := find_work(log).spans) != [log.span_ns]:
        lead_ns = max(to_ns(profile.align.max_silence_s), step_ns)
        near = [(start_ns - lead_ns, end_ns + lead_ns) for start_ns, end_ns in work]
        occupied = occupied[during(origin_ns + occupied * step_ns, near)]
    lengths = np.minimum(np.diff(occupied, append=occupied[-1] + 1), most_silent_steps + 1)
    if lengths.sum() * max(channels, 1) > MOST_VALUES:
        raise ProfileError(
            f"{log.name}: {lengths.sum():,} steps of {channels} channels are more than the "
            f"{MOST_VALUES:,} values that a grid may hold. Lower rate_hz in [align], or exclude "
            "channels."
        )
    skipped = occupied - (np.cumsum(lengths) - lengths)
    grid_ns: Int64Array = (np.arange(lengths.sum()) + np.repeat(skipped, lengths)) * step_ns
    return origin_ns + grid_ns


def _steps_with_samples(arrival_ns: Int64Array, step_ns: int) -> Int64Array:
    steps = (arrival_ns - 1) // step_ns + 1
    return np.append(steps[:1], steps[1:][steps[1:] != steps[:-1]])

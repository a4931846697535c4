"""Faults to plant in a log, each at a random place and of a random size."""

import shutil
import tempfile
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
from numpy.random import Generator

from regrasp.core.arrays import Int64Array
from regrasp.core.labels.kinds import is_failure
from regrasp.core.records import LOG_TIME, STAMP, Label, Log
from regrasp.core.roles import MEASURED, Quantity, Role, quantity_of
from regrasp.core.units import NS_PER_S
from regrasp.ingest.reader import read, read_frames
from regrasp.ingest.source import LogSource
from regrasp.profile.logs import LogSettings
from regrasp_runtime.image_figures import ImageFigures

FEWEST_ROWS = 50
LOADS = {Quantity.FORCE, Quantity.INERTIAL, Quantity.EFFORT, Quantity.TOUCH}
Item = TypeVar("Item")


@dataclass(frozen=True)
class Recording:
    source: LogSource
    log: Log
    labels: tuple[Label, ...]


@dataclass(frozen=True)
class Planted:
    """The log as it is with the fault, and where the fault must be reported."""

    log: Log
    stream: str | None
    span_ns: tuple[int, int]
    extra_labels: tuple[Label, ...] = ()


class NoPlaceError(Exception):
    """The log has no place for this fault, or planting it there would change nothing."""


def choose(random: Generator, items: Iterable[Item]) -> Item:
    choices = list(items)
    if not choices:
        raise NoPlaceError
    return choices[random.integers(len(choices))]


def signed(random: Generator, least: float, most: float) -> float:
    return random.uniform(least, most) * choose(random, [-1, 1])


def values_of(log: Log, stream: str, channel: str) -> np.ndarray:
    return log.streams[stream][channel].to_numpy().astype(float)


def live_channels(log: Log, stream: str, quantities: Iterable[Quantity] = MEASURED) -> list[str]:
    """The channels of these quantities that every message carries, and that take many values."""
    return [
        channel
        for channel in log.channels(stream)
        if quantity_of(stream, log.roles[stream], channel) in quantities
        and np.isfinite(values := values_of(log, stream, channel)).all()
        and len(np.unique(values)) >= FEWEST_ROWS
    ]


def with_role(log: Log, *roles: Role) -> list[str]:
    long = (name for name, table in log.streams.items() if len(table) >= FEWEST_ROWS)
    return [name for name in long if log.roles[name] in roles]


def sensors(log: Log, quantities: Iterable[Quantity] = MEASURED) -> list[str]:
    streams = with_role(log, *(set(Role) - {Role.TF}))
    return [stream for stream in streams if live_channels(log, stream, quantities)]


def stamped(log: Log) -> list[str]:
    """The sensors and cameras that have a clock of their own."""
    streams = [*sensors(log), *with_role(log, Role.RGB)]
    return [name for name in streams if (log.times(name, STAMP) != log.times(name)).any()]


def stretch(random: Generator, log: Log, stream: str, seconds: float, fewest: int = 1) -> slice:
    """Rows that last about so long, but no more than a third of the stream."""
    time_ns = log.times(stream)
    count = round(seconds * NS_PER_S * len(time_ns) / np.ptp(time_ns))
    count = max(min(count, len(time_ns) // 3), fewest)
    first = int(random.integers(1, len(time_ns) - count))
    return slice(first, first + count)


def span_of(log: Log, stream: str, rows: slice | Int64Array = slice(None)) -> tuple[int, int]:
    time_ns = log.times(stream)[rows]
    return int(time_ns[0]), int(time_ns[-1])


def with_table(log: Log, stream: str, table: pa.Table) -> Log:
    return replace(log, streams={**log.streams, stream: table})


def change(
    log: Log,
    stream: str,
    channels: Sequence[str],
    fault: Callable[[np.ndarray], Any],
    rows: slice = slice(None),
) -> Planted:
    table = log.streams[stream]
    for channel in channels:
        is_time = channel in (LOG_TIME, STAMP)
        values = log.times(stream, channel).copy() if is_time else values_of(log, stream, channel)
        values[rows] = fault(values[rows])
        column = pa.array(values, mask=table[channel].is_null().to_numpy())
        table = table.set_column(table.column_names.index(channel), channel, column)
    return Planted(with_table(log, stream, table), stream, span_of(log, stream, rows))


def silence(random: Generator, recording: Recording) -> Planted:
    log = recording.log
    stream = choose(random, sensors(log))
    rows, table = stretch(random, log, stream, random.uniform(0.2, 3), 5), log.streams[stream]
    kept = pa.concat_tables([table[: rows.start], table[rows.stop :]])
    return Planted(with_table(log, stream, kept), stream, span_of(log, stream, rows))


def rows_twice(random: Generator, recording: Recording) -> Planted:
    log = recording.log
    stream = choose(random, sensors(log))
    rows, table = stretch(random, log, stream, random.uniform(0, 0.5)), log.streams[stream]
    order = np.sort(np.r_[: len(table), rows])
    return Planted(with_table(log, stream, table.take(order)), stream, span_of(log, stream, rows))


def stuck_sensor(random: Generator, recording: Recording) -> Planted:
    """One channel or all. Without the fault, some channel changes in half of those rows."""
    log = recording.log
    stream = choose(random, sensors(log))
    channels = live_channels(log, stream)
    channels = choose(random, [channels, [choose(random, channels)]])
    rows = stretch(random, log, stream, random.uniform(0.5, 3), 10)
    if all(np.median(np.diff(values_of(log, stream, each)[rows]) != 0) < 1 for each in channels):
        raise NoPlaceError
    return change(log, stream, channels, lambda values: values[0], rows)


def refilm(
    recording: Recording, stream: str, rows: slice, fault: Callable[[np.ndarray], np.ndarray]
) -> Planted:
    """Replace some frames by what `fault` makes of the one before them, and measure all again."""
    pictures = [frame.data for frame in read_frames(recording.source, stream, LogSettings())]
    figures = ImageFigures()
    pictures[rows] = [fault(pictures[rows.start - 1]) for _ in pictures[rows]]
    measured = pa.Table.from_pylist([figures.measure(each) for each in pictures])
    log = recording.log
    for name in ("brightness", "contrast", "motion"):
        log = change(log, stream, [name], lambda _, name=name: measured[name].to_numpy()).log
    return Planted(log, stream, span_of(log, stream, rows))


def stuck_camera(random: Generator, recording: Recording) -> Planted:
    log = recording.log
    stream = choose(random, with_role(log, Role.RGB))
    rows = stretch(random, log, stream, random.uniform(0.5, 3), 5)
    if not values_of(log, stream, "motion")[rows].all():
        raise NoPlaceError
    return refilm(recording, stream, rows, lambda picture: picture)


def not_a_number(random: Generator, recording: Recording) -> Planted:
    log = recording.log
    stream = choose(random, sensors(log))
    channel, bad = choose(random, live_channels(log, stream)), choose(random, [np.nan, np.inf])
    rows = stretch(random, log, stream, random.uniform(0, 1))
    return change(log, stream, [channel], lambda _: bad, rows)


def narrow_range(random: Generator, recording: Recording) -> Planted:
    log = recording.log
    stream = choose(random, sensors(log, LOADS))
    channel = choose(random, live_channels(log, stream, LOADS))
    limit = np.quantile(np.abs(values_of(log, stream, channel)), random.uniform(0.7, 0.98))
    return change(log, stream, [channel], lambda values: values.clip(-limit, limit))


def degrees(random: Generator, recording: Recording) -> Planted:
    """One joint that moves by 0.1 rad or more, throughout or from some time on."""
    log = recording.log
    stream = choose(random, with_role(log, Role.JOINTS))
    joints = live_channels(log, stream, [Quantity.POSITION])
    channel = choose(random, (c for c in joints if np.ptp(values_of(log, stream, c)) >= 0.1))
    first = choose(random, [0, stretch(random, log, stream, 1).start])
    return change(log, stream, [channel], np.degrees, slice(first, None))


def thousandths(random: Generator, recording: Recording) -> Planted:
    log = recording.log
    stream = choose(random, sensors(log, LOADS))
    channel = choose(random, live_channels(log, stream, LOADS))
    return change(log, stream, [channel], lambda values: 1000 * values)


def late_stamps(random: Generator, recording: Recording) -> Planted:
    log, late_ns = recording.log, round(signed(random, 0.05, 0.3) * NS_PER_S)
    return change(log, choose(random, stamped(log)), [STAMP], lambda times: times + late_ns)


def late_stream(random: Generator, recording: Recording) -> Planted:
    """Stamps and arrivals alike, so that only the motion shared with the joints can tell."""
    log, late_ns = recording.log, round(signed(random, 0.05, 0.3) * NS_PER_S)
    choose(random, with_role(log, Role.JOINTS))
    stream = choose(random, with_role(log, Role.IMU, Role.WRENCH, Role.RGB))
    return change(log, stream, [STAMP, LOG_TIME], lambda times: times + late_ns)


def fast_clock(random: Generator, recording: Recording) -> Planted:
    log, gain_ns = recording.log, signed(random, 0.03, 0.3) * NS_PER_S

    def gaining(times: np.ndarray) -> np.ndarray:
        return times + ((times - times[0]) / np.ptp(times) * gain_ns).astype(np.int64)

    return change(log, choose(random, stamped(log)), [STAMP], gaining)


def stepped_clock(random: Generator, recording: Recording) -> Planted:
    log, step_ns = recording.log, round(signed(random, 0.2, 5) * NS_PER_S)
    stream = choose(random, stamped(log))
    rows = slice(stretch(random, log, stream, 0.5).start, None)
    planted = change(log, stream, [STAMP], lambda times: times + step_ns, rows)
    return replace(planted, span_ns=(planted.span_ns[0], planted.span_ns[0]))


def shifted_commands(random: Generator, recording: Recording) -> Planted:
    """Commands recorded after the motion that they cause, or long before it."""
    log = recording.log
    choose(random, with_role(log, Role.JOINTS))
    stream = choose(random, with_role(log, Role.COMMAND))
    late_ns = round(signed(random, 0.25, 0.4) * NS_PER_S)
    return change(log, stream, [STAMP, LOG_TIME], lambda times: times + late_ns)


def bias(random: Generator, recording: Recording) -> Planted:
    """10% to 50% of the channel's range. The benchmark plants it in every log of that day."""
    log = recording.log
    stream = choose(random, sensors(log, LOADS))
    channel = choose(random, live_channels(log, stream, LOADS))
    share = signed(random, 0.1, 0.5)
    return change(log, stream, [channel], lambda values: values + share * np.ptp(values))


def other_focal_length(random: Generator, recording: Recording) -> Planted:
    log, factor = recording.log, 1 + signed(random, 0.01, 0.2)
    stream = choose(random, with_role(log, Role.CALIBRATION))
    first = choose(random, [0, stretch(random, log, stream, 1).start])
    return change(log, stream, ["k.0", "k.4"], lambda values: factor * values, slice(first, None))


def long_quaternion(random: Generator, recording: Recording) -> Planted:
    log, factor = recording.log, 1 + signed(random, 0.03, 0.5)
    stream = choose(random, with_role(log, Role.TF, Role.IMU, Role.ODOMETRY))
    ends = ("rotation.w", "orientation.w")
    last = choose(random, (name for name in log.channels(stream) if name.endswith(ends)))
    rows = stretch(random, log, stream, random.uniform(0.5, 3))
    channels = [last.removesuffix("w") + axis for axis in "xyzw"]
    if not np.nansum([np.abs(values_of(log, stream, each)[rows]) for each in channels]):
        raise NoPlaceError
    return change(log, stream, channels, lambda values: factor * values, rows)


def second_parent(random: Generator, recording: Recording) -> Planted:
    log = recording.log
    stream = choose(random, with_role(log, Role.TF))
    table = log.streams[stream]
    edge = choose(random, (name for name in table.column_names if name.endswith(".rotation.w")))
    table = table.append_column("stray->" + edge.partition("->")[2], table[edge])
    return Planted(with_table(log, stream, table), stream, span_of(log, stream))


def lost_frames(random: Generator, recording: Recording) -> Planted:
    log = recording.log
    stream = choose(random, with_role(log, Role.RGB))
    table = log.streams[stream]
    count = max(round(random.uniform(0.05, 0.3) * len(table)), 3)
    lost = np.sort(random.choice(np.arange(1, len(table) - 1), count, replace=False))
    kept = table.take(np.setdiff1d(np.arange(len(table)), lost))
    return Planted(with_table(log, stream, kept), stream, span_of(log, stream, lost))


def black_frames(random: Generator, recording: Recording) -> Planted:
    """With up to four levels of sensor noise."""
    log, levels = recording.log, random.integers(1, 5)
    stream = choose(random, with_role(log, Role.RGB))
    rows = stretch(random, log, stream, random.uniform(0, 2))
    return refilm(
        recording,
        stream,
        rows,
        lambda picture: random.integers(0, levels, picture.shape, picture.dtype),
    )


def unrecorded_stream(random: Generator, recording: Recording) -> Planted:
    log = recording.log
    stream = choose(random, [*sensors(log), *with_role(log, Role.RGB)][: len(log.streams) - 1])
    others = {name: table for name, table in log.streams.items() if name != stream}
    return Planted(replace(log, streams=others), stream, log.span_ns)


def cut_file(random: Generator, recording: Recording) -> Planted:
    """A file that ends in the middle. What is lost lies after the last message that is left."""
    source = recording.source
    file = choose(random, (each for each in source.files if each.suffix in (".mcap", ".bag")))
    with (
        tempfile.TemporaryDirectory() as folder,
        Path(shutil.copy(file, folder)).open("r+b") as cut,
    ):
        cut.truncate(round(random.uniform(0.4, 0.95) * file.stat().st_size))
        log = replace(read(cut.name), name=source.name)
    return Planted(log, None, (log.span_ns[1], log.span_ns[1]))


def trimmed_copy(random: Generator, recording: Recording) -> Planted:
    """At least half of the log under another name, with every time an hour later."""
    streams = {}
    start_ns, end_ns = recording.log.span_ns
    head_ns, tail_ns = (random.uniform(0, 0.25, 2) * (end_ns - start_ns)).astype(np.int64)
    for name, table in recording.log.streams.items():
        time_ns = recording.log.times(name)
        streams[name] = table.filter(
            (time_ns >= start_ns + head_ns) & (time_ns <= end_ns - tail_ns)
        )
    log = replace(recording.log, name="copy", streams=streams)
    for name in (name for name, table in streams.items() if len(table)):
        log = change(log, name, [STAMP, LOG_TIME], lambda times: times + 3600 * NS_PER_S).log
    return Planted(log, None, log.span_ns)


def wrong_label(random: Generator, recording: Recording) -> Planted:
    """Outside the log, overlapping, contradictory, a recovery from nothing, or misspelt."""
    log = recording.log
    phase = choose(random, (label for label in recording.labels if label.kind == "phase"))
    failures = list(filter(is_failure, recording.labels))
    late_ns = log.span_ns[1] + round(random.uniform(1, 100) * NS_PER_S)
    choices = [Label("failure", "jam", late_ns, late_ns), replace(phase, value="another")]
    if failures:
        failure, slip = failures[0], random.integers(1, len(failures[0].value))
        typed = failure.value[:slip] + failure.value[slip + 1 :]
        choices.append(replace(failure, value="another"))
        choices.append(Label("failure", typed, log.span_ns[1], log.span_ns[1]))
    else:
        choices.append(replace(phase, kind="recovery", value="retry"))
    label = choose(random, choices)
    if label.kind == "phase" and label.end_ns - label.start_ns < NS_PER_S / 5:
        raise NoPlaceError
    return Planted(log, None, (min(label.start_ns, log.span_ns[1]), label.end_ns), (label,))


Planter = Callable[[Generator, Recording], Planted]

PLANTERS: dict[str, tuple[Planter, ...]] = {
    "clock_offset": (late_stamps, late_stream),
    "clock_drift": (fast_clock,),
    "clock_jump": (stepped_clock,),
    "action_lag": (shifted_commands,),
    "gap": (silence,),
    "duplicate_time": (rows_twice,),
    "frozen": (stuck_sensor, stuck_camera),
    "non_finite": (not_a_number,),
    "saturation": (narrow_range,),
    "unit_mismatch": (degrees, thousandths),
    "sensor_drift": (bias,),
    "calibration": (other_focal_length, long_quaternion, second_parent),
    "frame_count": (lost_frames,),
    "blank_frames": (black_frames,),
    "missing_stream": (unrecorded_stream,),
    "truncated": (cut_file,),
    "duplicate_log": (trimmed_copy,),
    "label_conflict": (wrong_label,),
}

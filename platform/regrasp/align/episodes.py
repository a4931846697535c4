"""Cuts a log into attempts: by its labels, by marks in a stream, or where the robot rests."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import pyarrow as pa
from numpy.lib.stride_tricks import sliding_window_view

from regrasp.core.angles import unwrapped
from regrasp.core.arrays import Float64Array, Int64Array
from regrasp.core.errors import ProfileError, list_choices
from regrasp.core.records import LOG_TIME, STAMP, Label, Log
from regrasp.core.roles import MEDIA_ROLES, Role, channel_role, words_of
from regrasp.core.series import Span, to_ns
from regrasp.core.spelling import same_name
from regrasp.core.units import NS_PER_S
from regrasp.ingest.media.recordings import MEDIA_FORMAT
from regrasp.profile.align import EpisodeSettings
from regrasp.profile.model_inputs import is_measurement

FLAG_DIGITS = {"false": "0", "true": "1"}
LONGEST_REPEAT_NS = 3 * NS_PER_S // 2

MOVING_ROLES = (Role.JOINTS, Role.ODOMETRY)
SPEED_WORDS = {"velocity", "velocities", "vel", "speed", "twist", "qd", "qvel", "gyro", "motion"}
STATIC_WORDS = {"effort", "current", "torque", "force", "temperature", "temperatures", "voltage"}

CHANGE_OVER_NS = NS_PER_S // 4
PEAK_QUANTILE = 0.999
LEAST_SHARE_OF_PEAK = 0.05
LEAST_TIMES_NOISE = 8
MARGIN_NS = NS_PER_S // 4
FRAMES_AROUND = 2
LEAST_MOTION = 2e-4
"""A twentieth of a step of 8 bits, in the mean over a picture."""
REST_QUANTILE, TIMES_GRAIN = 0.05, 1.25


def cut_episodes(log: Log, labels: Sequence[Label], settings: EpisodeSettings) -> list[Span]:
    """The first and last receive time of each attempt, in order and without overlap."""
    match settings.by:
        case "log":
            spans = [log.span_ns]
        case "labels":
            spans = _labelled_spans(log, labels, settings.kind)
        case "idle":
            streams = [_find_stream(log, settings.stream)] if settings.stream else None
            spans = _active_spans(log, streams, settings.idle_s)
        case "column" | "topic":
            spans = _marked_spans(log, settings)
    return [(start, end) for start, end in spans if end - start >= settings.min_s * NS_PER_S]


def _labelled_spans(log: Log, labels: Sequence[Label], kind: str) -> list[Span]:
    """A span is an attempt and an instant starts one. None outlasts the start of the next."""
    first_ns, last_ns = log.span_ns
    ends: dict[int, int] = {}
    for label in labels:
        if same_name(label.kind, kind):
            start_ns = first_ns if label.start_ns is None else label.start_ns
            end_ns = last_ns if label.end_ns is None or label.end_ns == start_ns else label.end_ns
            start_ns = max(start_ns, first_ns)
            ends[start_ns] = max(ends.get(start_ns, end_ns), end_ns)
    if not ends:
        return [log.span_ns]
    starts = sorted(start for start, end in ends.items() if start <= min(end, last_ns))
    limits = np.array([*starts, last_ns + 1][1:], dtype=np.int64)
    latest = zip(starts, limits.tolist(), last_message_before(log, limits).tolist(), strict=True)
    return [
        (start, ends[start] if ends[start] < limit else max(start, last_message))
        for start, limit, last_message in latest
    ]


def _marked_spans(log: Log, settings: EpisodeSettings) -> list[Span]:
    """An attempt runs from its mark to the last message before the next mark."""
    time_ns, values = _marks(log, settings)
    starts, ends = ({_text(mark) for mark in key} for key in (settings.start_at, settings.end_at))
    if _is_flag(values, starts):
        starts, ends = ({FLAG_DIGITS.get(mark, mark) for mark in key} for key in (starts, ends))
    ends -= starts
    # Messages are events. They are a state if they repeat quickly, or also say when nothing runs.
    are_events = settings.by == "topic" and ends.isdisjoint(values)
    is_event = are_events & (np.diff(time_ns, prepend=time_ns[:1]) > LONGEST_REPEAT_NS)
    marks: dict[int, bool] = {}
    for index, value in enumerate(values):
        is_news = index == 0 or value != values[index - 1] or is_event[index]
        if is_news and (value in ends or value in starts or not starts):
            marks[int(time_ns[index])] = value not in ends
    limits = np.array([*marks, log.span_ns[1] + 1][1:], dtype=np.int64)
    spans = zip(marks, last_message_before(log, limits).tolist(), strict=True)
    return [(start, end) for start, end in spans if marks[start]]


def _is_flag(values: list[str], starts: set[str]) -> bool:
    """Whether 0 and 1 mean false and true. A count of attempts never returns to 0."""
    is_binary = set(values) <= set(FLAG_DIGITS.values())
    return is_binary and ("true" in starts or ("1", "0") in pairwise(values))


def _marks(log: Log, settings: EpisodeSettings) -> tuple[Int64Array, list[str]]:
    """The times and values of the marking messages. An empty cell marks nothing."""
    streams = [_find_stream(log, settings.stream)] if settings.stream else list(log.streams)
    if settings.column is not None:
        stream, column = _find_column(log, streams, settings.column)
    elif len(columns := _columns(log, streams[0])) == 1:
        stream, column = streams[0], columns[0]
    else:
        return log.times(streams[0]), [""] * len(log.streams[streams[0]])
    cells = log.streams[stream][column].combine_chunks().dictionary_encode()
    texts = np.array([*map(_text, cells.dictionary.to_pylist()), ""], dtype=object)
    values = texts[cells.indices.fill_null(pa.scalar(-1, pa.int32())).to_numpy()]
    is_mark = (values != "nan") & (values != "") if settings.by == "column" else slice(None)
    return log.times(stream)[is_mark], values[is_mark].tolist()


def _text(value: object) -> str:
    """One spelling for 3, 3.0 and "3", and for True and " TRUE"."""
    return str(value).strip().casefold().removesuffix(".0")


def last_message_before(log: Log, limits_ns: Int64Array) -> Int64Array:
    """For each limit, the last receive time before it, or else the log's first."""
    first_ns = log.span_ns[0]
    last_ns = np.full(len(limits_ns), first_ns)
    for stream in log.streams if len(limits_ns) else ():
        times = np.append(first_ns, log.times(stream))
        last_ns = np.maximum(last_ns, times[np.searchsorted(times[1:], limits_ns)])
    return last_ns


def _columns(log: Log, stream: str) -> list[str]:
    return [name for name in log.streams[stream].column_names if name not in (LOG_TIME, STAMP)]


def _find_stream(log: Log, wanted: str) -> str:
    matches = [stream for stream in log.streams if same_name(stream, wanted)]
    if not matches:
        raise ProfileError(
            f'{log.name}: no stream "{wanted}" to cut episodes by. Set stream in [episodes] to one '
            f"of: {list_choices(wanted, log.streams)}."
        )
    return wanted if wanted in matches else matches[0]


def _find_column(log: Log, streams: Sequence[str], wanted: str) -> tuple[str, str]:
    columns = [(stream, column) for stream in streams for column in _columns(log, stream)]
    exact = [pair for pair in columns if pair[1] == wanted]
    matches = exact or [pair for pair in columns if same_name(pair[1], wanted)]
    if not matches:
        choices = list_choices(wanted, (column for _, column in columns))
        raise ProfileError(
            f'{log.name}: no column "{wanted}" to cut episodes by. Set column in [episodes] to one '
            f"of: {choices}."
        )
    if len(matches) > 1:
        places = ", ".join(f"{stream}:{column}" for stream, column in matches)
        raise ProfileError(
            f'{log.name}: the column "{wanted}" could be any of {places}. Set stream and column in '
            "[episodes] to one of them."
        )
    return matches[0]


def _active_spans(log: Log, streams: Sequence[str] | None, idle_s: float) -> list[Span]:
    """The spans of motion that rests or silences of `idle_s` part, each with a short margin."""
    moments = [_moments_of_motion(log, *channel) for channel in _motion_channels(log, streams)]
    moving_ns = np.unique(np.concatenate([np.empty(0, np.int64), *moments]))
    if not len(moving_ns):
        return []
    idle_ns = to_ns(idle_s)
    margin_ns = min(MARGIN_NS, idle_ns // 2)
    rests = np.flatnonzero(np.diff(moving_ns) > idle_ns)
    starts = np.maximum(moving_ns[np.append(0, rests + 1)] - margin_ns, log.span_ns[0])
    ends = np.minimum(moving_ns[np.append(rests, -1)] + margin_ns, log.span_ns[1])
    return list(zip(starts.tolist(), ends.tolist(), strict=True))


def _motion_channels(log: Log, streams: Sequence[str] | None) -> list[tuple[str, str]]:
    """Positions and speeds of joints and bodies; failing those, any speed; then any measurement."""
    measured = [
        (stream, channel)
        for stream in streams or log.streams
        for channel in log.channels(stream)
        if is_measurement(stream, log.role_of(stream, channel), channel)
        and (log.roles[stream] not in MEDIA_ROLES or channel == "motion")
    ]
    kinematic = [
        (stream, channel)
        for stream, channel in measured
        if channel_role(log.role_of(stream, channel), channel) in MOVING_ROLES
        and not words_of(channel) & STATIC_WORDS
    ]
    speeds = [pair for pair in measured if words_of(pair[1]) & SPEED_WORDS]
    return kinematic or speeds or measured


def _moments_of_motion(log: Log, stream: str, channel: str) -> Int64Array:
    """The times at which a speed is clearly not zero, or anything else clearly changes."""
    values = np.asarray(log.streams[stream][channel].to_numpy(), dtype=np.float64)
    is_finite = np.isfinite(values)
    time_ns, values = log.times(stream)[is_finite], values[is_finite]
    if len(values) < 3:
        return time_ns[:0]
    if log.format == MEDIA_FORMAT:
        activity = _above_coding_noise(values)
    elif words_of(channel) & SPEED_WORDS:
        activity = np.abs(values)
    else:
        values = unwrapped(values)
        earlier = np.searchsorted(time_ns, time_ns - CHANGE_OVER_NS, side="right") - 1
        activity = np.abs(values - values[np.maximum(earlier, 0)])
    peak = np.quantile(activity, PEAK_QUANTILE)
    threshold = max(LEAST_SHARE_OF_PEAK * peak, LEAST_TIMES_NOISE * _noise(values))
    return np.asarray(time_ns[activity > threshold])


def _above_coding_noise(motion: Float64Array) -> Float64Array:
    """A video's motion, without the pulse at each key frame and the grain of a scene at rest."""
    padded = np.pad(motion, FRAMES_AROUND, mode="reflect")
    steady = np.median(sliding_window_view(padded, 2 * FRAMES_AROUND + 1), axis=1)
    grain, peak = np.quantile(steady, [REST_QUANTILE, PEAK_QUANTILE])
    rests = 2 * grain < peak
    return np.asarray(steady - max(LEAST_MOTION, TIMES_GRAIN * grain if rests else 0))


def _noise(values: Float64Array) -> float:
    """The scatter between samples, or the resolution of a sensor that only flickers."""
    steps = np.abs(np.diff(values))
    resolution = steps[steps > 0].min(initial=np.inf)
    levels = np.ptp(values) / resolution
    flicker = resolution / 2 if levels < LEAST_TIMES_NOISE else 0
    return float(max(np.quantile(np.abs(np.diff(values, n=2)), 0.25) * 1.5, flicker))

"""When an operator had control, by a flag or by a device such as a joystick."""

from collections.abc import Sequence

import numpy as np

from regrasp.core.labels.kinds import OPERATOR, TAKEOVER
from regrasp.core.records import Finding, Label, Log, times_of
from regrasp.core.series import Span, merge
from regrasp.core.spelling import plain_name
from regrasp.core.units import NS_PER_S
from regrasp.ingest.labels.columns import runs_of
from regrasp.profile.labels import LabelSettings, is_intervention

RELEASED_AFTER_NS = NS_PER_S
"""A device whose readings have all been 0 for this long is no longer in use."""
NEARLY_ALWAYS = 0.98
HEADER = "header."


def takeovers_in(log: Log, settings: LabelSettings) -> list[Label]:
    """By what the profile names, or else by a column such as LeRobot's `intervention`."""
    if device := _device(log, settings):
        spans = _while_in_use(log, device)
    else:
        flags = (runs_of(log, reference) for reference in _flags(log, settings))
        spans = merge(((run.start_ns, run.end_ns) for own in flags for run in own if run.is_on), 2)
    return [Label(TAKEOVER, OPERATOR, *span) for span in spans]


def doubtful_takeovers(log: Log, settings: LabelSettings, found: Sequence[Label]) -> list[Finding]:
    """The triggers of some gamepads read 1 at rest."""
    taken_ns = sum(end_ns - start_ns for start_ns, end_ns in map(times_of, found))
    device = _device(log, settings)
    if not device or taken_ns <= NEARLY_ALWAYS * (log.span_ns[1] - log.span_ns[0]):
        return []
    message = (
        f"Some reading of {device} is hardly ever 0, so an operator is taken to have had control "
        "throughout, and no model learns usual work from this log. If that is wrong, name one "
        f'column as `takeover` under [labels], such as "{device}:{_readings(log, device)[-1]}".'
    )
    return [Finding("label_conflict", "warning", message, device)]


def _stream_named(log: Log, settings: LabelSettings) -> str | None:
    wanted = plain_name(settings.takeover) if settings.takeover else None
    return next((stream for stream in log.streams if plain_name(stream) == wanted), None)


def _readings(log: Log, stream: str) -> list[str]:
    """Its numbers and flags, or its texts if it has none."""
    numbers, texts = (
        [name for name in names if not name.startswith(HEADER)]
        for names in (log.channels(stream), log.texts(stream))
    )
    return numbers or texts[:1]


def _device(log: Log, settings: LabelSettings) -> str | None:
    stream = _stream_named(log, settings)
    return stream if stream and len(_readings(log, stream)) > 1 else None


def _flags(log: Log, settings: LabelSettings) -> list[str]:
    if stream := _stream_named(log, settings):
        return [f"{stream}:{name}" for name in _readings(log, stream)]
    if settings.takeover:
        return [settings.takeover]
    return [
        f"{stream}:{name}"
        for stream in log.streams
        for name in log.channels(stream)
        if is_intervention(name) or (is_intervention(stream) and _readings(log, stream) == [name])
    ]


def _while_in_use(log: Log, stream: str) -> list[Span]:
    table, is_moved = log.streams[stream], np.zeros(len(log.streams[stream]), np.bool_)
    for name in _readings(log, stream):
        is_moved |= np.nan_to_num(np.asarray(table[name].to_numpy(), np.float64)) != 0
    if not len(moved_ns := log.times(stream)[is_moved]):
        return []
    pauses = np.flatnonzero(np.diff(moved_ns) > RELEASED_AFTER_NS)
    ends_ns = np.minimum(moved_ns[np.append(pauses, -1)] + RELEASED_AFTER_NS, log.span_ns[1])
    return list(zip(moved_ns[np.append(0, pauses + 1)].tolist(), ends_ns.tolist(), strict=True))

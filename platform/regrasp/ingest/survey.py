"""What a few sample logs show of a robot's streams."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from regrasp.core.arrays import Float64Array, Int64Array
from regrasp.core.records import Log
from regrasp.core.roles import MEDIA_ROLES, UNSEEN_ROLES, Role, words_of
from regrasp.core.units import NS_PER_S

FASTEST_GRID_HZ, FASTEST_GRID_FOR_SHORT_LOGS_HZ = 50.0, 2000.0
STEPS_OF_A_SHORT_LOG = 64
SLOWEST_GRID_HZ = 0.001
FALLBACK_GRID_HZ = 10.0
ROUND_RATE_TOLERANCE = 0.02

FEWEST_STEPS = 10
PAUSE_STEPS = 10
STEADY_SHARE = 0.8
COUNTING_SHARE = 0.9
CLOCK_TOLERANCE = 0.02
TICKS_PER_SECOND = (1, 1e3, 1e6, 1e9)

SIGNAL_ROLES = frozenset(Role) - MEDIA_ROLES - UNSEEN_ROLES
FAULT_WORDS = {
    *("abort", "aborted", "alarm", "anomaly", "collision", "crash", "drop", "dropped", "error"),
    *("estop", "fail", "failed", "failure", "fault", "lost", "slip", "slipped", "stop"),
}
SUCCESS_WORDS = {"success", "successful", "succeeded", "done"}


@dataclass(frozen=True)
class StreamSurvey:
    """One stream, as the sample logs that hold it agree on it."""

    name: str
    type: str
    role: Role | None
    """None if the logs disagree."""
    rate_hz: float | None
    """None unless its messages come steadily, and as fast in every log."""
    channels: tuple[str, ...]
    counters: tuple[str, ...]
    """Channels that only count up, or follow the clock."""
    fault_flags: tuple[str, ...]
    success_flags: tuple[str, ...]


def survey_streams(logs: Sequence[Log]) -> list[StreamSurvey]:
    """Every stream of the logs, by name."""
    names = sorted({name for log in logs for name in log.streams})
    return [_survey(name, [log for log in logs if name in log.streams]) for name in names]


def choose_rate_hz(logs: Sequence[Log]) -> float:
    """The rate of the grid: that of the fastest signal, or of media if there is none, capped.

    The cap is higher for logs so short that it would leave them only a few steps.
    """
    spans_ns = [end_ns - start_ns for start_ns, end_ns in (log.span_ns for log in logs)]
    wanted_hz = round(STEPS_OF_A_SHORT_LOG * NS_PER_S / max(float(np.median(spans_ns or [0])), 1))
    cap_hz = min(max(wanted_hz, FASTEST_GRID_HZ), FASTEST_GRID_FOR_SHORT_LOGS_HZ)
    for roles in (SIGNAL_ROLES, frozenset(Role)):
        names = {name for log in logs for name, role in log.roles.items() if role in roles}
        rates = [_usual_rate_hz(logs, name) for name in names]
        if fastest := max(filter(None, rates), default=None):
            return max(SLOWEST_GRID_HZ, min(fastest, cap_hz))
    return FALLBACK_GRID_HZ


def _survey(name: str, logs: Sequence[Log]) -> StreamSurvey:
    roles = {log.roles[name] for log in logs}
    channels = tuple(dict.fromkeys(channel for log in logs for channel in log.channels(name)))
    seen = channels if roles <= SIGNAL_ROLES | {Role.STATE} else ()
    flags = [channel for channel in seen if all(_is_flag(log, name, channel) for log in logs)]
    return StreamSurvey(
        name=name,
        type=logs[0].types[name],
        role=min(roles) if len(roles) == 1 else None,
        rate_hz=_expected_rate_hz(logs, name),
        channels=channels,
        counters=tuple(channel for channel in seen if _counts_up(logs, name, channel)),
        fault_flags=tuple(flag for flag in flags if words_of(f"{name} {flag}") & FAULT_WORDS),
        success_flags=tuple(flag for flag in flags if words_of(f"{name} {flag}") & SUCCESS_WORDS),
    )


def _expected_rate_hz(logs: Sequence[Log], stream: str) -> float | None:
    """A rate to which the checks can hold every log."""
    if not all(_is_steady(log.times(stream)) for log in logs):
        return None
    rates = [_usual_rate_hz([log], stream) or 0 for log in logs]
    return _usual_rate_hz(logs, stream) if min(rates) >= STEADY_SHARE * max(rates) else None


def _usual_rate_hz(logs: Sequence[Log], stream: str) -> float | None:
    """The mean rate outside pauses, which unlike the median holds when messages come in bursts."""
    rates = []
    for steps in (np.diff(log.times(stream)) for log in logs if stream in log.streams):
        if steps.any():
            longest = PAUSE_STEPS * np.quantile(steps[steps > 0], 0.9, method="lower")
            rates.append(NS_PER_S / steps[steps <= longest].mean())
    return _round_rate(float(np.median(rates))) if rates else None


def _round_rate(rate_hz: float) -> float:
    """The simplest number that is close: 19.98 is 20, and 124.7 is 125."""
    nearby = (float(f"{rate_hz:.{digits}g}") for digits in (1, 2, 3))
    return next(rounded for rounded in nearby if abs(rounded / rate_hz - 1) < ROUND_RATE_TOLERANCE)


def _is_steady(times: Int64Array) -> bool:
    steps = np.diff(times)
    if len(steps) < FEWEST_STEPS:
        return False
    usual = np.median(steps)
    return bool(np.mean(np.abs(steps - usual) < usual / 2) >= STEADY_SHARE)


def _samples(log: Log, stream: str, channel: str) -> tuple[Int64Array, Float64Array]:
    schema = log.streams[stream].schema
    if schema.get_field_index(channel) < 0 or pa.types.is_string(schema.field(channel).type):
        return np.zeros(0, np.int64), np.zeros(0)
    values = log.streams[stream][channel].cast(pa.float64(), safe=False).to_numpy()
    stated = np.isfinite(values)
    return log.times(stream)[stated], values[stated]


def _is_flag(log: Log, stream: str, channel: str) -> bool:
    _, values = _samples(log, stream, channel)
    return bool(np.all((values == 0) | (values == 1)))


def _counts_up(logs: Sequence[Log], stream: str, channel: str) -> bool:
    """Whether in every log long enough to tell, it goes up by ones or along with the clock."""
    verdicts = []
    for log in logs:
        times, values = _samples(log, stream, channel)
        if len(values) <= FEWEST_STEPS:
            continue
        changes = np.diff(values)
        changes = changes[changes != 0]
        by_ones = len(changes) >= FEWEST_STEPS and np.mean(changes == 1) >= COUNTING_SHARE
        verdicts.append(by_ones or _follows_clock(times, values))
        if not verdicts[-1]:
            return False
    return bool(verdicts)


def _follows_clock(times: Int64Array, values: Float64Array) -> bool:
    """Whether it rises as a clock does: by one second a second, in any unit of time."""
    if np.any(np.diff(values) < 0) or values[0] == values[-1] or times[0] == times[-1]:
        return False
    per_second = (values[-1] - values[0]) / (times[-1] - times[0]) * NS_PER_S
    return any(abs(per_second / unit - 1) < CLOCK_TOLERANCE for unit in TICKS_PER_SECOND)

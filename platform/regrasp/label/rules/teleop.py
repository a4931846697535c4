"""Tremor, pauses and false moves in a person's commands, and the trajectory without them."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from regrasp.core.arrays import Float64Array
from regrasp.core.records import LOG_TIME, Label, Log
from regrasp.core.roles import words_of
from regrasp.core.series import Series, Span, during, finite_series, rate_of, smooth, spans_of
from regrasp.core.units import NS_PER_S
from regrasp.label.rules.evidence import GRIPPER_WORDS, Evidence
from regrasp.profile.labels import RuleSettings
from regrasp.profile.privacy import is_listed

STEADY_S = 0.17
"""Two means over this long keep what a hand intends, and remove what is faster than 4 Hz."""
TREMOR_SHARE, TREMOR_S, TREMOR_HZ = 0.004, 0.5, 4.0
"""Its least size against the whole motion's, how long it must last, and its least frequency."""
STILL_SHARE, PAUSE_S = 0.04, 0.5
FALSE_MOVE_NS, LEAST_FALSE_SHARE, RETURNED = 1_200_000_000, 0.03, 0.15
CONFIDENCE = 0.7


@dataclass(frozen=True)
class CommandedStream:
    """A commanded stream, and the spans of each kind of flaw in it."""

    series: Series
    steady: Float64Array
    flaws: dict[str, list[Span]]

    def cleaned(self) -> pa.Table:
        """Steadied where it trembled, with pauses and false moves cut out and closed up."""
        time_ns = self.series.time_ns
        trembles = during(time_ns, self.flaws["tremor"])
        values = np.where(trembles[:, None], self.steady, self.series.values)
        kept = ~during(time_ns, [*self.flaws["pause"], *self.flaws["false_move"]])
        skipped_ns = np.cumsum(np.diff(time_ns, prepend=time_ns[0]) * ~kept)
        times = {LOG_TIME: time_ns[kept], "cleaned_time_ns": (time_ns - skipped_ns)[kept]}
        return pa.table(times | dict(zip(self.series.channels, values[kept].T, strict=True)))


def flaws(evidence: Evidence) -> Iterator[Label]:
    for demonstration in _demonstrations(evidence.log, evidence.settings):
        for flaw, spans in demonstration.flaws.items():
            yield from (Label("teleop", flaw, *span, confidence=CONFIDENCE) for span in spans)


def cleaned_commands(log: Log, settings: RuleSettings) -> dict[str, pa.Table]:
    """Each teleoperated stream without its flaws, as `cleaned:STREAM`. Empty if the rule is off."""
    if "teleop" not in settings.use or "teleop" in settings.skip:
        return {}
    streams = _demonstrations(log, settings)
    return {f"cleaned:{stream.series.stream}": stream.cleaned() for stream in streams}


def _demonstrations(log: Log, settings: RuleSettings) -> Iterator[CommandedStream]:
    for stream in log.streams:
        if is_listed(stream, settings.teleoperated) and log.channels(stream):
            series = finite_series(log, stream, log.channels(stream))
            if series and np.ptp(series.values, axis=0).any():
                yield _examine(series)


def _examine(series: Series) -> CommandedStream:
    """A gripper is a channel that is called one, or that has two values. It is never smoothed."""
    time_ns, values = series.time_ns, series.values
    is_gripper = np.array([len(np.unique(column)) <= 2 for column in values.T])
    is_gripper |= [bool(words_of(name) & GRIPPER_WORDS) for name in series.channels]
    smoothed = smooth(time_ns, smooth(time_ns, values, STEADY_S), STEADY_S)
    steady = np.where(is_gripper, values, smoothed)
    extent = np.linalg.norm(np.ptp(steady[:, ~is_gripper], axis=0)) or 1
    grips = values[:, is_gripper] / np.ptp(values[:, is_gripper], axis=0).clip(min=1e-12)
    path = steady[:, ~is_gripper] / extent
    is_gripping = np.abs(rate_of(time_ns, grips, PAUSE_S)).max(axis=1, initial=0) > 0.1
    speed = np.linalg.norm(rate_of(time_ns, path, STEADY_S), axis=1)
    is_still = (speed < STILL_SHARE * np.percentile(speed, 95)) & ~is_gripping
    pauses = spans_of(time_ns, is_still, PAUSE_S)
    found = {
        "tremor": _tremors(time_ns, (values - steady) / extent),
        "pause": [pause for pause in pauses if time_ns[0] < pause[0] and pause[1] < time_ns[-1]],
        "false_move": _false_moves(time_ns, path, speed, is_gripping),
    }
    return CommandedStream(series, steady, found)


def _tremors(time_ns: np.ndarray, rest: Float64Array) -> list[Span]:
    """Tremor is where the residual of smoothing is large and oscillates, unlike a sharp turn's."""
    worst = rest[:, np.abs(rest).sum(axis=0).argmax()]
    size = np.sqrt(smooth(time_ns, (rest**2).sum(axis=1), TREMOR_S / 2).clip(min=0))
    step_s = np.median(np.diff(time_ns)) / NS_PER_S
    swings_hz = smooth(time_ns, np.diff(worst > 0, prepend=False) / 2 / step_s, TREMOR_S)
    return spans_of(time_ns, (size > TREMOR_SHARE) & (swings_hz >= TREMOR_HZ), TREMOR_S)


def _false_moves(
    time_ns: np.ndarray, path: Float64Array, speed: Float64Array, is_gripping: np.ndarray
) -> list[Span]:
    """The hand sets off, turns on the spot and is back within about a second, gripping nothing."""
    found: list[Span] = []
    is_turning = np.append(False, (speed[1:-1] <= speed[:-2]) & (speed[1:-1] < speed[2:]))
    for turn in np.flatnonzero(is_turning):
        reach = time_ns.searchsorted(time_ns[turn] + FALSE_MOVE_NS // 2) - turn
        steps = np.arange(1, min(reach, turn, len(path) - turn - 1))
        out = np.linalg.norm(path[turn - steps] - path[turn], axis=1)
        apart = np.linalg.norm(path[turn - steps] - path[turn + steps], axis=1)
        is_retraced = (out > LEAST_FALSE_SHARE) & (apart < RETURNED * out)
        if is_retraced.any():
            farthest = out[is_retraced].max()
            half = steps[np.argmax(is_retraced & (out > (1 - RETURNED / 3) * farthest))]
            began_slowly = speed[turn - steps[-1]] < speed[turn - steps].max() / 3
            is_over = out[-1] < (1 + RETURNED) * farthest and began_slowly
            if is_over and not is_gripping[turn - half : turn + half].any():
                found.append((int(time_ns[turn - half]), int(time_ns[turn + half])))
    return found

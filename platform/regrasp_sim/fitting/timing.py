"""Fit each stream's delay, jitter and rate."""

from collections.abc import Mapping

import numpy as np

from regrasp.core.records import group_by
from regrasp.core.units import NS_PER_S
from regrasp.profile.simulation_fit import LONGEST_DELAY_S, SLOWEST_HZ, StreamFit
from regrasp.report.sensor_statistics import FEWEST_SAMPLES, MEDIAN_PER_JITTER
from regrasp_sim.fitting.evidence import Evidence, Note, Notes, rounded
from regrasp_sim.fitting.trial import Trial

SAME_RATE = 1.1
"""Rates that differ by less than this factor count as the same."""


def fit_timing(
    evidence: Evidence, unfitted: Trial, noises: Mapping[str, Mapping[str, float]], notes: Notes
) -> dict[str, StreamFit]:
    """For the streams that the real release has too. `noises` is empty for a camera."""
    spans_ns = (attempt.log.span_ns for attempt in unfitted.attempts)
    length_s = float(np.median([end - start for start, end in spans_ns])) / NS_PER_S
    by_stream = group_by(evidence.simulated, lambda channel: channel.rpartition(":")[0])
    fits = {}
    for stream, channels in by_stream.items():
        real = [own.of_stream for own in map(evidence.figures, channels) if own]
        if not real:
            why = "no real stream is paired with it; pair one with --match"
            notes.not_fitted.append(Note("anything", stream, why))
            continue
        latency_s, jitter_s, real_hz = np.median(real, axis=0).tolist()
        stated: dict[str, float] = {}
        if why_not := _why_no_delay(latency_s, evidence):
            notes.not_fitted.append(Note("delay", stream, why_not))
        else:
            jitter_s = min(jitter_s, latency_s / MEDIAN_PER_JITTER, LONGEST_DELAY_S)
            stated["delay_s"] = rounded(max(latency_s - MEDIAN_PER_JITTER * jitter_s, 0))
            stated["jitter_s"] = rounded(jitter_s)
        own_hz = evidence.simulated[channels[0]].rate_hz
        if not 1 / SAME_RATE < real_hz / own_hz < SAME_RATE:
            if why_not := _why_no_rate(real_hz, own_hz, length_s, is_camera=not noises[stream]):
                notes.not_fitted.append(Note("rate", stream, why_not))
            else:
                stated["rate_hz"] = rounded(real_hz)
        fits[stream] = StreamFit.model_validate(stated)
    return fits


def _why_no_delay(latency_s: float, evidence: Evidence) -> str | None:
    if not latency_s:
        return "the real logs have no stamps beside the time of receipt"
    if not 0 < latency_s <= min(evidence.profile.align.max_delay_s, LONGEST_DELAY_S):
        return f"the real stamps are {latency_s:.3g} s old on arrival, so their clock is another"
    return None


def _why_no_rate(real_hz: float, own_hz: float, length_s: float, is_camera: bool) -> str | None:
    rates = f"the real one sends at {real_hz:.3g} Hz and the simulated one at {own_hz:.3g} Hz"
    if is_camera:
        return f"{rates}, but a camera keeps its rate"
    if real_hz > own_hz:
        return f"{rates}, and a fit makes no sensor faster"
    if real_hz < max(SLOWEST_HZ, FEWEST_SAMPLES / length_s):
        return f"{rates}, and an attempt of {length_s:.2g} s would hold too few messages"
    return None

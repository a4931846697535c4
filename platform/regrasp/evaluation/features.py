"""What each baseline sees of an episode: a row of numbers for each grid step."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from regrasp.core.arrays import Float32Array
from regrasp.core.labels.tolerance import step_of
from regrasp.core.records import Signals
from regrasp.core.signals import select
from regrasp.core.units import NS_PER_S

WINDOW_NS = NS_PER_S
FEWEST_WINDOW_STEPS = 2


def window_statistics(
    signals: Signals,
    channels: Sequence[str],
    is_since_start: bool = False,
    offsets: Sequence[float] = (),
) -> Float32Array:
    """Each channel's mean, deviation, extremes and change in the past second.

    For failures that have no time, a good engineer would describe the whole episode so far instead.
    """
    signals = select(signals, channels)
    steps = max(WINDOW_NS // (step_of(signals.time_ns) or WINDOW_NS), FEWEST_WINDOW_STEPS)
    if is_since_start:
        steps = max(len(signals.time_ns), 1)
    held = signals.last, signals.low, signals.high
    last, low, high = (pd.DataFrame(values - np.array(offsets or [0.0])) for values in held)
    window = last.rolling(steps, min_periods=1)
    statistics = [
        window.mean(),
        window.std(ddof=0),
        low.rolling(steps, min_periods=1).min(),
        high.rolling(steps, min_periods=1).max(),
        last - last.shift(steps - 1).fillna(last.bfill().head(1).max()),
    ]
    rows = np.hstack([table.to_numpy() for table in statistics], dtype=np.float32)
    return np.nan_to_num(rows, copy=False, posinf=0.0, neginf=0.0)


def elapsed_time(signals: Signals) -> Float32Array:
    """Seconds since the episode's first step, and no sensor at all."""
    elapsed_s = (signals.time_ns - signals.time_ns[:1]) / NS_PER_S
    return elapsed_s.astype(np.float32)[:, np.newaxis]

"""When a failure began, if an engineer marked it only after they had noticed it."""

import numpy as np

from regrasp.core.records import Signals
from regrasp.core.series import Span, during
from regrasp.core.units import NS_PER_S

CHANGE_OVER_NS = NS_PER_S // 4
USUAL_QUANTILE = 0.95
TIMES_ANY_OTHER = 1.5
SHARE_OF_PEAK = 0.5


def likely_onset(signals: Signals, span: Span) -> int:
    """When the sharpest change within a span began, or its middle if no change there stands out.

    A change stands out if it is clearly greater than any of its channel outside the span. A lesser
    one is a part of the robot's work, which the next model must not learn to fear. No model is
    asked, since the one in service did not see this failure.
    """
    time_ns, inside = signals.time_ns, during(signals.time_ns, [span])
    before = signals.last[np.searchsorted(time_ns, time_ns - CHANGE_OVER_NS).clip(min=1) - 1]
    change = np.nan_to_num(np.fmax(np.abs(signals.high - before), np.abs(signals.low - before)))
    if not (change[inside] > TIMES_ANY_OTHER * change[~inside].max(axis=0, initial=0)).any():
        return (span[0] + span[1]) // 2
    usual = np.maximum(np.quantile(change, USUAL_QUANTILE, axis=0), change.mean(axis=0))
    surprise = (change[inside] / np.where(usual > 0, usual, 1)).max(axis=1)
    return int(time_ns[inside][np.argmax(surprise >= SHARE_OF_PEAK * surprise.max())])

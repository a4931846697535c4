"""When a failure began, if an engineer marked it only after they had noticed it."""

import numpy as np

from regrasp.core.records import Signals
from regrasp.core.series import Span, rows_between
from regrasp.core.units import NS_PER_S

CHANGE_OVER_NS = NS_PER_S // 4
USUAL_QUANTILE = 0.95
SHARE_OF_PEAK = 0.5


def sharpest_change(signals: Signals, span: Span) -> int:
    """The time within a span at which some channel began to change most unlike it usually does.

    No model is asked, since the one in service did not see this failure.
    """
    time_ns, inside = signals.time_ns, rows_between(signals.time_ns, *span)
    if inside.start == inside.stop or not signals.channels:
        return span[1]
    before = signals.last[np.searchsorted(time_ns, time_ns - CHANGE_OVER_NS).clip(min=1) - 1]
    change = np.nan_to_num(np.fmax(np.abs(signals.high - before), np.abs(signals.low - before)))
    usual = np.maximum(np.quantile(change, USUAL_QUANTILE, axis=0), change.mean(axis=0))
    surprise = (change[inside] / np.where(usual > 0, usual, 1)).max(axis=1)
    if not surprise.any():
        return span[1]
    return int(time_ns[inside][np.argmax(surprise >= SHARE_OF_PEAK * surprise.max())])

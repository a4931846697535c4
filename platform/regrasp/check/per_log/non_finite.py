"""NaN and infinity where a number should be."""

from collections.abc import Iterator

import numpy as np

from regrasp.check.log import Channel, ChannelGroup, CheckedLog, Stream
from regrasp.check.runs import bursts_of
from regrasp.core.errors import name_some
from regrasp.core.records import Finding, Severity
from regrasp.core.roles import Quantity
from regrasp.core.units import NS_PER_S

FEWEST_FOR_AN_ERROR = 2
WARM_UP_NS = NS_PER_S // 2


def find_non_finite(checked: CheckedLog) -> Iterator[Finding]:
    """Bursts of NaN or infinity. Drivers send NaN throughout for what they do not measure."""
    for stream in checked.streams:
        for series in stream.series:
            unmeasured, broken = [], []
            for channel in series.channels:
                if channel.quantity is Quantity.OTHER:
                    continue
                finite = np.isfinite(channel.values)
                if not finite.any():
                    unmeasured.append(channel.name)
                elif not finite.all():
                    broken.append(channel)
            if unmeasured:
                message = (
                    f"{name_some(unmeasured)}: never a number. If the driver does not measure "
                    "it, list it under `exclude` in the profile."
                )
                span, count = (int(series.time_ns[0]), int(series.time_ns[-1])), len(series.time_ns)
                yield Finding("non_finite", "info", message, stream.name, *span, count)
            if broken:
                yield from _bursts(stream, series, broken)


def _bursts(stream: Stream, series: ChannelGroup, broken: list[Channel]) -> Iterator[Finding]:
    time_ns = series.time_ns
    bad = ~np.isfinite([channel.values for channel in broken])
    for first, last, count in bursts_of(np.logical_or.reduce(bad), time_ns, NS_PER_S):
        affected = [broken[row] for row in np.flatnonzero(bad[:, first : last + 1].any(axis=1))]
        warming_up = first == 0 and time_ns[last] - time_ns[0] < WARM_UP_NS
        spoils = count >= FEWEST_FOR_AN_ERROR and any(map(stream.is_model_input, affected))
        severity: Severity = "error" if spoils and not warming_up else "warning"
        message = (
            f"{name_some(channel.name for channel in affected)}: NaN or infinite in {count} of "
            f"{last - first + 1} samples. Look at the driver, or at the filter that computes it."
        )
        span = int(time_ns[first]), int(time_ns[last])
        yield Finding("non_finite", severity, message, stream.name, *span, count)

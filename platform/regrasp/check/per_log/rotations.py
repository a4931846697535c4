"""Quaternions that are not normalised."""

import re
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from regrasp.check.log import Channel, ChannelGroup, CheckedLog
from regrasp.check.runs import bursts_of
from regrasp.core.records import Finding, Severity
from regrasp.core.roles import is_static_tf
from regrasp.core.units import NS_PER_S

COMPONENT = re.compile(
    r"(?P<name>.*(?:orientation|rotation|quat|quaternion|(?<![a-z])q))[._/ ]?(?P<axis>[xyzw])", re.I
)
ROUNDING = 0.01
"""A quaternion typed with two decimals is off by less than this."""
LARGEST_TOLERABLE_ERROR = 0.1


def find_unnormalised_rotations(checked: CheckedLog) -> Iterator[Finding]:
    """Quaternions whose length is not 1. All zeros throughout says "not measured"."""
    for stream in checked.streams:
        for series in stream.series:
            for name, components in _quaternions(series).items():
                length = np.linalg.norm([component.values for component in components], axis=0)
                if not length.any():
                    continue
                error = np.nan_to_num(np.abs(length - 1), posinf=0)
                for first, last, count in bursts_of(error > ROUNDING, series.time_ns, NS_PER_S):
                    worst = float(length[first + error[first : last + 1].argmax()])
                    is_far = abs(worst - 1) > LARGEST_TOLERABLE_ERROR
                    spoils = is_far and length[first : last + 1].any()
                    matters = any(map(stream.is_model_input, components))
                    severity: Severity = "error" if spoils and matters else "warning"
                    message = (
                        f"{name} has length {worst:.4g}, not 1, in {count} messages, so it scales "
                        "what it should turn. Normalise the quaternion where it is published."
                    )
                    span = int(series.time_ns[first]), int(series.time_ns[last])
                    if is_static_tf(stream.name):
                        span = span[0], checked.log.span_ns[1]
                    yield Finding("calibration", severity, message, stream.name, *span, worst)


def _quaternions(series: ChannelGroup) -> dict[str, list[Channel]]:
    components = defaultdict(list)
    for channel in series.channels:
        if match := COMPONENT.fullmatch(channel.name):
            components[match["name"]].append(channel)
    return {name: found for name, found in components.items() if len(found) == len("xyzw")}

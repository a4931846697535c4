"""The columns of the tables that describe a profile's logs, as the steps and users see them."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import pyarrow as pa

LOG_ID = ("log_id", pa.string())
SPAN = [("start_ns", pa.int64()), ("end_ns", pa.int64())]

LOGS = pa.schema([LOG_ID, ("log", pa.string()), ("format", pa.string()), *SPAN])

STREAMS = pa.schema(
    [
        LOG_ID,
        ("stream", pa.string()),
        ("type", pa.string()),
        ("role", pa.string()),
        ("count", pa.int64()),
        *SPAN,
        ("channels", pa.list_(pa.string())),
    ]
)

EPISODES = pa.schema(
    [
        ("episode_id", pa.string()),
        LOG_ID,
        ("log", pa.string()),
        *SPAN,
        ("group", pa.string()),
        ("split", pa.string()),
    ]
)

LABELS = pa.schema(
    [
        ("episode_id", pa.string()),
        LOG_ID,
        ("log", pa.string()),
        *SPAN,
        ("kind", pa.string()),
        ("value", pa.string()),
        ("source", pa.string()),
        ("version", pa.string()),
        ("confidence", pa.float64()),
    ]
)

FINDINGS = pa.schema(
    [
        LOG_ID,
        ("stream", pa.string()),
        ("kind", pa.string()),
        ("severity", pa.string()),
        *SPAN,
        ("value", pa.float64()),
        ("message", pa.string()),
    ]
)


@dataclass(frozen=True)
class Curated:
    """All that is known of a profile's logs before a release, with the labels in force.

    `figures` holds what the per-log checks measured, for the checks that compare logs.
    """

    logs: pa.Table
    streams: pa.Table
    episodes: pa.Table
    labels: pa.Table
    findings: pa.Table
    figures: pa.Table
    twins: Mapping[str, frozenset[str]] = field(default_factory=dict)
    """For each log that has some, the other logs that hold its recording or overlap with it."""


MEDIA = pa.schema(
    [
        ("stream", pa.string()),
        ("role", pa.string()),
        ("chunk", pa.int64()),
        *SPAN,
        ("time_ns", pa.list_(pa.int64())),
        ("format_version", pa.int64()),
        ("encoding", pa.string()),
        ("data", pa.binary()),
    ]
)

FIGURES = pa.schema(
    [
        LOG_ID,
        ("episode_id", pa.string()),
        ("stream", pa.string()),  # null in the one row about the whole episode
        ("channel", pa.string()),  # null in the rows about a whole stream
        ("quantity", pa.string()),
        ("count", pa.int64()),
        ("rate_hz", pa.float64()),
        ("min", pa.float64()),
        ("max", pa.float64()),
        ("min_ns", pa.int64()),
        ("max_ns", pa.int64()),
        ("mean", pa.float64()),
        ("std", pa.float64()),
        ("magnitude", pa.float64()),  # the median of the absolute values
        ("step", pa.float64()),  # the median change from one reading to the next
        ("baseline", pa.float64()),  # the median at the episode's start, before any contact
        ("noisy", pa.bool_()),
        ("sketch", pa.string()),
    ]
)

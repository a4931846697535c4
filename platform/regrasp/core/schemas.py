"""The columns of the tables that describe a profile's logs, as the steps and users see them."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import pyarrow as pa


def _texts(*names: str) -> list[tuple[str, pa.DataType]]:
    return [(name, pa.string()) for name in names]


LOG_ID = ("log_id", pa.string())
SPAN = [("start_ns", pa.int64()), ("end_ns", pa.int64())]

LOGS = pa.schema([LOG_ID, *_texts("log", "format"), *SPAN])
COUNT, CHANNELS = ("count", pa.int64()), ("channels", pa.list_(pa.string()))
STREAMS = pa.schema([LOG_ID, *_texts("stream", "type", "role"), COUNT, *SPAN, CHANNELS])
OF_EPISODE = [*_texts("episode_id", "log_id", "log"), *SPAN]
EPISODES = pa.schema([*OF_EPISODE, *_texts("group", "split")])
CONFIDENCE = ("confidence", pa.float64())
LABELS = pa.schema([*OF_EPISODE, *_texts("kind", "value", "source", "version"), CONFIDENCE])
VALUE, MESSAGE = ("value", pa.float64()), ("message", pa.string())
FINDINGS = pa.schema([LOG_ID, *_texts("stream", "kind", "severity"), *SPAN, VALUE, MESSAGE])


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
        *_texts("stream", "role"),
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
        *((name, pa.float64()) for name in ("rate_hz", "min", "max")),
        *((name, pa.int64()) for name in ("min_ns", "max_ns")),
        *((name, pa.float64()) for name in ("mean", "std")),
        ("magnitude", pa.float64()),  # the median of the absolute values
        ("step", pa.float64()),  # the median change from one reading to the next
        ("baseline", pa.float64()),  # the median at the episode's start, before any contact
        ("noisy", pa.bool_()),
        ("sketch", pa.string()),
    ]
)

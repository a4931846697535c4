"""The columns of the tables that describe a profile's logs, as the steps and users see them."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import pyarrow as pa

TEXT, INTEGER, NUMBER, FLAG = pa.string(), pa.int64(), pa.float64(), pa.bool_()
COMMENT = "comment"
"""The key under which Delta, Spark and their catalogues keep a column's description."""


def column(name: str, kind: pa.DataType, description: str) -> pa.Field:
    return pa.field(name, kind, metadata={COMMENT: description})


def span_of(subject: str) -> list[pa.Field]:
    return [
        column("start_ns", INTEGER, f"The first receive time of {subject}, in nanoseconds."),
        column("end_ns", INTEGER, f"The last receive time of {subject}, which is included."),
    ]


def undescribed(schema: pa.Schema) -> pa.Schema:
    """The schema of a data file, whose bytes must not change when a description is reworded."""
    return pa.schema([described.remove_metadata() for described in schema])


LOG_ID = column("log_id", TEXT, "The SHA-256 of the log's recording.")
LOG_NAME = column("log", TEXT, "The log's name, with stand-ins for personal words.")
EPISODE_ID = column("episode_id", TEXT, "The episode's id, which follows from its log and span.")
STREAM = column("stream", TEXT, "The topic, or the table of a CSV log.")
ROLE = column("role", TEXT, "What the stream measures, such as wrench, joints or rgb.")
CHUNK = column("chunk", INTEGER, "The row's place among the consecutive parts of its stream.")
OF_EPISODE = [EPISODE_ID, LOG_ID, LOG_NAME]

LOGS = pa.schema(
    [LOG_ID, LOG_NAME, column("format", TEXT, "The format of its files."), *span_of("the log")]
)
STREAMS = pa.schema(
    [
        LOG_ID,
        STREAM,
        column("type", TEXT, "The message type."),
        column("role", TEXT, "The role that its type and name suggest. A profile may differ."),
        column("count", INTEGER, "How many messages it has."),
        *span_of("the stream"),
        column("channels", pa.list_(TEXT), "The names of its numeric and boolean columns."),
    ]
)
EPISODES = pa.schema(
    [
        *OF_EPISODE,
        *span_of("the episode"),
        column("group", TEXT, "What must stay within one split, such as a day or a robot."),
        column("split", TEXT, "train, validation or test."),
    ]
)
LABELS = pa.schema(
    [
        *OF_EPISODE,
        *span_of("the label"),
        column("kind", TEXT, "What it speaks of, such as failure, outcome or phase."),
        column("value", TEXT, "What it says. A failure of the value none says that none occurred."),
        column("source", TEXT, "review, import, model or rule, from most trusted to least."),
        column("version", TEXT, "Which reviewer, file, labeller or rule gave it."),
        column("confidence", NUMBER, "From 0 to 1."),
    ]
)
FINDINGS = pa.schema(
    [
        LOG_ID,
        column("stream", TEXT, "The stream at fault. Null if the whole log is."),
        column("kind", TEXT, "The check that found it, such as gap or frozen."),
        column("severity", TEXT, "info, warning or error. An error quarantines what it touches."),
        *span_of("the defect"),
        column("value", NUMBER, "The measure that the message quotes."),
        column("message", TEXT, "What is wrong, and what to do."),
    ]
)
MEDIA = pa.schema(
    [
        STREAM,
        ROLE,
        CHUNK,
        *span_of("the frames"),
        column("time_ns", pa.list_(INTEGER), "The receive time of each frame."),
        column("format_version", INTEGER, "The version of the encodings."),
        column("encoding", TEXT, "h264, h264-grey or npy-zstd."),
        column("data", pa.binary(), "The de-identified frames, which decode without other rows."),
    ]
)
EXTREMES = [
    column("min", NUMBER, "The least finite reading."),
    column("max", NUMBER, "The greatest finite reading."),
    column("min_ns", INTEGER, "When the least was first received."),
    column("max_ns", INTEGER, "When the greatest was first received."),
]
FIGURES = pa.schema(
    [
        LOG_ID,
        EPISODE_ID,
        column("stream", TEXT, "Null in the one row about the whole episode."),
        column("channel", TEXT, "Null in the rows about a whole stream."),
        column("quantity", TEXT, "What the channel measures, such as force."),
        column("count", INTEGER, "The stream's messages, or the channel's finite readings."),
        column("rate_hz", NUMBER, "Messages a second, while the stream runs."),
        *EXTREMES,
        column("mean", NUMBER, "The mean of the readings."),
        column("std", NUMBER, "Their standard deviation."),
        column("magnitude", NUMBER, "The median of their absolute values."),
        column("step", NUMBER, "The median change from one reading to the next."),
        column("baseline", NUMBER, "The median at the episode's start, before any contact."),
        column("noisy", FLAG, "Whether the readings have a sensor's noise."),
        column("sketch", TEXT, "Hashes of the readings, by which copies are found."),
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
    views: pa.Table | None = None
    """What each embedded camera shows in each episode."""

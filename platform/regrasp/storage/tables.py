"""The lake's tables. Their schemas are fixed, so a new sensor adds rows and never columns."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

import pyarrow as pa

from regrasp.core import schemas
from regrasp.core.errors import UsageError
from regrasp.core.schemas import INTEGER, LOG_ID, NUMBER, TEXT, column

TABLE_NAME = re.compile(r"[a-z][a-z0-9_]{0,63}")
COLUMN_TYPES = (
    *(pa.bool_(), pa.int8(), pa.int16(), pa.int32(), pa.int64()),
    *(pa.float32(), pa.float64(), pa.string(), pa.binary()),
)
"""What Delta stores unchanged. It has no unsigned integers, and cuts timestamps to microseconds."""
DESCRIPTION = b"description"


def described(columns: Iterable[pa.Field], description: str) -> pa.Schema:
    """A schema that carries its table's description to Delta."""
    return pa.schema(list(columns), {DESCRIPTION: description})


def _as_field(given: Any) -> Any:
    has_description = isinstance(given, tuple) and isinstance(given[-1], str) and len(given) > 2
    return column(*given) if has_description else given


@dataclass(frozen=True)
class Table:
    """A Delta table of the lake, with a Parquet file for each log and step that writes to it.

    The column `log_id` is added to `columns`, if they lack it. A column is a name and a type,
    with or without a description.
    """

    name: str
    columns: Iterable[pa.Field | tuple[str, pa.DataType] | tuple[str, pa.DataType, str]] = field(
        compare=False, repr=False
    )
    description: str = field(default="", compare=False)
    released: bool = field(default=True, compare=False)
    """Whether releases hold its files, and their digests cover its rows."""
    writers: tuple[str, ...] = field(default=(), compare=False)
    """If given, only the rows of these steps are meant."""
    schema: pa.Schema = field(init=False, compare=False, repr=False)

    def __post_init__(self) -> None:
        columns = pa.schema(map(_as_field, self.columns))
        with_id = columns if "log_id" in columns.names else pa.schema([LOG_ID, *columns])
        object.__setattr__(self, "schema", described(with_id, self.description))
        if not TABLE_NAME.fullmatch(self.name):
            raise UsageError(f'"{self.name}" cannot name a table. Use a to z, digits and "_".')
        for given in columns:
            kind = given.type.value_type if pa.types.is_list(given.type) else given.type
            if kind not in COLUMN_TYPES:
                raise UsageError(
                    f'The table {self.name} cannot store "{given.name}" as {given.type}. Use '
                    f"{', '.join(map(str, COLUMN_TYPES))} or a list of one. Times are int64."
                )

    def of(self, *writers: str) -> "Table":
        """The rows that the steps of these names wrote."""
        return replace(self, columns=self.schema, writers=writers)


STREAMS = Table("streams", schemas.STREAMS, "A line for each stream of each log.")
SAMPLES = Table(
    "samples",
    [
        schemas.STREAM,
        ("channel", TEXT, "A column of the stream. Its receive times are the column log_time_ns."),
        schemas.CHUNK,
        ("type", TEXT, "The column's Arrow type. A uint64 is stored wrapped round."),
        ("floats", pa.list_(NUMBER), "The values, if they are floats. Else empty."),
        ("integers", pa.list_(INTEGER), "The values, if they are integers or flags. Else empty."),
        ("texts", pa.list_(TEXT), "The values, if they are text. Else empty."),
    ],
    "Every column of every stream, at its native rate. A row is a chunk of one column.",
)
CLOCKS = Table(
    "clocks",
    [schemas.STREAM, ("corrected_ns", pa.list_(INTEGER), "When each sample was measured.")],
    "The corrected time of each sample.",
)
CHANNEL = column("channel", TEXT, "The stream and its column, as stream:column.")
SIGNALS = Table(
    "signals",
    [
        CHANNEL,
        *schemas.span_of("the chunk"),
        ("time_ns", pa.list_(INTEGER), "The time of each step of the grid."),
        ("last", pa.list_(NUMBER), "The newest value that had arrived by each step."),
        ("low", pa.list_(NUMBER), "The least value within each step."),
        ("high", pa.list_(NUMBER), "The greatest value within each step."),
        ("age_s", pa.list_(pa.float32()), "How old the newest value was at each step."),
    ],
    "What models see: each channel, held on a causal grid. A row is a chunk of one channel.",
)
MEDIA = Table("media", schemas.MEDIA, "De-identified frames, clouds and sound.")
FLOATS = pa.list_(pa.float32())
EMBEDDINGS = Table(
    "embeddings",
    [
        schemas.STREAM,
        schemas.CHUNK,
        *schemas.span_of("the frames"),
        ("time_ns", pa.list_(INTEGER), "The receive time of each frame that was embedded."),
        ("format_version", INTEGER, "The version of how pictures are resized, pooled and stored."),
        ("backbone", TEXT, "The pretrained network, such as dinov2-small."),
        ("weights_sha256", TEXT, "The SHA-256 of its weights. Compare only rows that share it."),
        ("media_hash", TEXT, "The hash of the log's rows in media, from which these were made."),
        ("rate_hz", NUMBER, "The most frames a second that were embedded."),
        ("width", INTEGER, "How many values the vector of one frame has."),
        ("depth", INTEGER, "How many values each of a frame's 4 x 4 regions has."),
        ("vectors", FLOATS, "The whole pictures, as frames x width, flattened."),
        ("regions", FLOATS, "Their parts, as frames x 4 rows x 4 columns x depth, flattened."),
    ],
    "What a backbone sees in the de-identified frames. A row is a chunk of one camera.",
)
INEXACT_COLUMNS = {EMBEDDINGS.name: ("vectors", "regions")}
"""Their last bits differ from machine to machine, so the hash of a file's rows leaves them out.

The other columns say all that they were made from, and the hash of the file's bytes covers them.
"""
DERIVED = Table("derived", SAMPLES.schema, "Series that were worked out from the samples.")

# A release freezes these in parts of its own, with precedence and quarantine applied.
EPISODES = Table(
    "episodes", schemas.EPISODES, "Attempts, the quarantined among them.", released=False
)
LABELS = Table(
    "labels",
    [given for given in schemas.LABELS if given.name not in ("episode_id", "log")],
    "What each source says, the overruled too. Without times a label is about its whole log.",
    released=False,
)
FINDINGS = Table(
    "findings",
    schemas.FINDINGS,
    "What the checks of single logs found. final_findings has what counts.",
    released=False,
)
FIGURES = Table("figures", schemas.FIGURES, "Statistics of each episode.", released=False)
CAMERA_VIEWS = Table(
    "camera_views",
    [
        schemas.EPISODE_ID,
        schemas.STREAM,
        ("view", FLOATS, "The mean of its frames' regions less their own mean, as 16 x depth."),
    ],
    "What each embedded camera shows in each episode.",
    released=False,
)

TABLES: dict[str, pa.Schema] = {
    table.name: table.schema
    for table in (
        *(STREAMS, SAMPLES, CLOCKS, SIGNALS, MEDIA, EMBEDDINGS, DERIVED),
        *(EPISODES, LABELS, FINDINGS, FIGURES, CAMERA_VIEWS),
    )
}

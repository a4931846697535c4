"""The lake's tables. Their schemas are fixed, so a new sensor adds rows and never columns."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

import pyarrow as pa

from regrasp.core import schemas
from regrasp.core.errors import UsageError
from regrasp.core.schemas import LOG_ID, SPAN

TABLE_NAME = re.compile(r"[a-z][a-z0-9_]{0,63}")
COLUMN_TYPES = (
    *(pa.bool_(), pa.int8(), pa.int16(), pa.int32(), pa.int64()),
    *(pa.float32(), pa.float64(), pa.string(), pa.binary()),
)
"""What Delta stores unchanged. It has no unsigned integers, and cuts timestamps to microseconds."""


@dataclass(frozen=True)
class Table:
    """A Delta table of the lake, with a Parquet file for each log and step that writes to it.

    The column `log_id` is added to `columns`, if they lack it.
    """

    name: str
    columns: Iterable[pa.Field | tuple[str, pa.DataType]] = field(compare=False, repr=False)
    description: str = field(default="", compare=False)
    released: bool = field(default=True, compare=False)
    """Whether releases hold its files, and their digests cover its rows."""
    writers: tuple[str, ...] = field(default=(), compare=False)
    """If given, only the rows of these steps are meant."""
    schema: pa.Schema = field(init=False, compare=False, repr=False)

    def __post_init__(self) -> None:
        columns = pa.schema(self.columns)
        with_id = columns if "log_id" in columns.names else pa.schema([LOG_ID, *columns])
        object.__setattr__(self, "schema", with_id)
        if not TABLE_NAME.fullmatch(self.name):
            raise UsageError(f'"{self.name}" cannot name a table. Use a to z, digits and "_".')
        for column in columns:
            kind = column.type.value_type if pa.types.is_list(column.type) else column.type
            if kind not in COLUMN_TYPES:
                raise UsageError(
                    f'The table {self.name} cannot store "{column.name}" as {column.type}. Use '
                    f"{', '.join(map(str, COLUMN_TYPES))} or a list of one. Times are int64."
                )

    def of(self, *writers: str) -> "Table":
        """The rows that the steps of these names wrote."""
        return replace(self, columns=self.schema, writers=writers)


STREAMS = Table("streams", schemas.STREAMS, "A line for each stream of each log.")
SAMPLES = Table(
    "samples",
    [
        ("stream", pa.string()),
        ("channel", pa.string()),
        ("chunk", pa.int64()),
        ("type", pa.string()),
        ("floats", pa.list_(pa.float64())),
        ("integers", pa.list_(pa.int64())),
        ("texts", pa.list_(pa.string())),
    ],
    "Every column of every stream, at its native rate.",
)
CLOCKS = Table(
    "clocks",
    [("stream", pa.string()), ("corrected_ns", pa.list_(pa.int64()))],
    "The corrected time of each sample.",
)
SIGNALS = Table(
    "signals",
    [
        ("channel", pa.string()),
        *SPAN,
        ("time_ns", pa.list_(pa.int64())),
        *((figure, pa.list_(pa.float64())) for figure in ("last", "low", "high")),
        ("age_s", pa.list_(pa.float32())),
    ],
    "What models see: each channel, held on a causal grid.",
)
MEDIA = Table("media", schemas.MEDIA, "De-identified frames, clouds and sound.")
DERIVED = Table("derived", SAMPLES.schema, "Series that were worked out from the samples.")

# A release freezes these in parts of its own, with precedence and quarantine applied.
EPISODES = Table("episodes", schemas.EPISODES, "Attempts, with group and split.", released=False)
LABELS = Table(
    "labels",
    [column for column in schemas.LABELS if column.name not in ("episode_id", "log")],
    "What each source says, before precedence.",
    released=False,
)
FINDINGS = Table("findings", schemas.FINDINGS, "The defects of each log.", released=False)
FIGURES = Table("figures", schemas.FIGURES, "Statistics of each episode.", released=False)

TABLES: dict[str, pa.Schema] = {
    table.name: table.schema
    for table in (
        *(STREAMS, SAMPLES, CLOCKS, SIGNALS, MEDIA, DERIVED),
        *(EPISODES, LABELS, FINDINGS, FIGURES),
    )
}

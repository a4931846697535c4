"""The `[logs]` section, and the patterns that pick and name files."""

import re
from functools import lru_cache
from pathlib import Path
from typing import Literal
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from pydantic import Field, field_validator

from regrasp.core.spelling import fits_name, toml_text
from regrasp.profile.table_layout import TableLayout

TimeUnit = Literal["s", "ms", "us", "ns"]
DateOrder = Literal["day_first", "month_first"]

LOG_FIELD = "log"
STREAM_FIELD = "stream"
MOST_WILDCARDS = 8
COMPRESSED_SUFFIXES = (".gz", ".bz2", ".xz", ".zst")
FOR_SOME_TABLES = 'For some tables only, write it there as tables."NAME.csv" = { KEY = VALUE }.'

WILDCARD = re.compile(r"(\{[^{}]*\}|\*\*/|\*+)")
FREE_FIELD_AT_THE_END = re.compile(r"(?<=\[\^/\])\+(\)[^(]*)$")


def not_media_advice(stream: str, array: str = "*") -> str:
    """What to write so that a stream, or an array of it, is stored as it is."""
    name = toml_text(stream if array == "*" else f"{stream}:{array}")
    return f"If it holds neither pictures nor sound, write not_media = [{name}] under [logs]."


class TableSettings(TableLayout):
    """How a table is written, and what its rows and times mean."""

    time_column: str | None = None
    """The column that holds the time in a table or a container. Left out, its name decides."""
    time_unit: TimeUnit | None = None
    """The unit of times written as numbers. Left out, the heading or the data must settle it."""
    rate_hz: float | None = Field(default=None, ge=0.001)
    """The rows per second of tables and containers whose times are absent, too coarse or in
    an unknown unit."""
    date_order: DateOrder | None = None
    """How to read 01/02/2024. Needed only if no date in the column settles it."""
    key_columns: tuple[str, ...] | None = None
    """The columns that say which signal a row of a long table is about. Left out, the data decides,
    and `[]` says that there are none."""


class LogSettings(TableSettings):
    """Where the logs are, and how to read those that do not describe themselves."""

    source: str | None = None
    """The folder or file that holds the logs. `regrasp run` fills it in."""
    pattern: str | None = None
    """Which tables are logs, such as `"*.csv"` or `"{outcome}/{log}_{stream}.csv"`. Files that
    differ only in `{stream}` are one log, and any field but `{log}` and `{stream}` is a label."""
    media: tuple[str, ...] | None = None
    """Which video and sound files are logs, such as `"{log}.*"` or `"{log}/{stream:wrist|top}.*"`.
    The first pattern that fits holds, and its fields are those of `pattern`. Left out, the files
    decide if the source holds no other log, and `regrasp run` fills it in."""
    run_column: str | None = None
    """The column that says which run a row of a table belongs to. Each run is then a log."""
    run_table: str | None = None
    """The table with one row for each run, relative to the logs. It gives labels, and is no log."""
    tables: dict[str, TableSettings] = {}
    """Keys that hold only for the tables that fit a pattern, such as
    `{ "*_imu.csv" = { time_unit = "ms" } }`. Where several fit, the later wins."""
    timezone: str = "UTC"
    """The zone of dates that state none, in tables and in labels, such as `"Europe/Berlin"`."""
    definitions: dict[str, str] = {}
    """For each ROS type that a bag does not define, such as `"acme_msgs/Grip"`, the text of its
    `.msg` file."""
    not_media: tuple[str, ...] = ()
    """Streams, or arrays such as `"/pad:data.*"`, that hold neither pictures nor sound, and are
    stored as channels though they could. The `withheld` finding gives the name to list."""
    as_stored: bool = False
    """Whether to ignore the scales, rates and names that a file states beside its values. A model
    from before regrasp applied them reads its logs so."""

    def is_not_media(self, stream: str, array: str = "*") -> bool:
        """Whether `not_media` lists a stream, or an array of it."""
        names = stream, f"{stream}:{array}", f"{stream}:{array.removesuffix('.*')}"
        return any(fits_name(name, self.not_media) for name in names)

    def for_table(self, path: Path) -> "LogSettings":
        """With the keys that `tables` gives for a file. Another clock takes over no unit."""
        settings = self
        for pattern, own in self.tables.items():
            if fit_pattern(pattern, path):
                stated = {key: getattr(own, key) for key in own.model_dump(exclude_defaults=True)}
                if stated.keys() & {"time_column", "rate_hz"}:
                    stated = {"time_column": None, "time_unit": None, **stated}
                settings = settings.model_copy(update=stated)
        return settings

    @field_validator("tables")
    @classmethod
    def _patterns_compile(cls, tables: dict[str, TableSettings]) -> dict[str, TableSettings]:
        for pattern in tables:
            compile_pattern(pattern)
        return tables

    @field_validator("media")
    @classmethod
    def _media_compile(cls, patterns: tuple[str, ...] | None) -> tuple[str, ...] | None:
        for pattern in patterns or ():
            compile_pattern(pattern)
        return patterns

    @field_validator("pattern")
    @classmethod
    def _pattern_compiles(cls, pattern: str | None) -> str | None:
        if pattern is not None:
            compile_pattern(pattern)
        return pattern

    @field_validator("timezone")
    @classmethod
    def _zone_exists(cls, name: str) -> str:
        try:
            return ZoneInfo(name).key
        except (ZoneInfoNotFoundError, ValueError, OSError):
            raise ValueError('is no time zone. Give one such as "Europe/Berlin"') from None


def fit_pattern(pattern: str | None, path: Path) -> re.Match[str] | None:
    """How the end of a path fits a pattern, if it does. Without a pattern, any path fits."""
    expression = compile_pattern(pattern or "*")
    return expression.search(uncompressed(path).as_posix()) or expression.search(path.as_posix())


def uncompressed(path: Path) -> Path:
    """The name that a file had before it was compressed: `run.csv` for `run.csv.gz`."""
    return path.with_suffix("") if path.suffix.lower() in COMPRESSED_SUFFIXES else path


@lru_cache
def compile_pattern(pattern: str, *, longest_choice: bool = False) -> re.Pattern[str]:
    """A regular expression for the end of a path, with a group for each `{field}`.

    `*` and `{field}` stand for part of one name, `{field:a|b}` for one of the choices, and `**/`
    for any folders. Letter case is ignored. An earlier field takes as much as it can. With
    `longest_choice`, `{stream:wrist|left_wrist}` takes all of `left_wrist` before any other does.
    """
    pieces = WILDCARD.split(pattern.replace("\\", "/").removeprefix("./"))
    literals, wildcards = pieces[::2], pieces[1::2]
    if not pattern or any("{" in literal or "}" in literal for literal in literals):
        raise ValueError('is no pattern. Write it like "{outcome}/{log}_{stream}.csv"')
    if len(wildcards) > MOST_WILDCARDS:
        raise ValueError(f"has more than {MOST_WILDCARDS} fields and wildcards. Use fewer")
    expression = re.escape(literals[0])
    for wildcard, literal in zip(wildcards, literals[1:], strict=True):
        if longest_choice and ":" in wildcard:
            expression = FREE_FIELD_AT_THE_END.sub(r"+?\1", expression)
        expression += _translate(wildcard, expression, longest_choice) + re.escape(literal)
    return re.compile(f"(?<![^/]){expression}$", re.IGNORECASE)


def _translate(wildcard: str, so_far: str, longest_choice: bool) -> str:
    if wildcard == "**/":
        return "(?:[^/]+/)*"
    if wildcard.startswith("*"):
        return "[^/]*"
    field, _, choices = wildcard[1:-1].partition(":")
    field = field.strip().lower()
    if not field.isidentifier():
        raise ValueError(f"has the field {wildcard}, which is no word. Name it like {{outcome}}")
    if f"(?P<{field}>" in so_far:
        return f"(?P={field})"
    listed = [choice.strip() for choice in choices.split("|")]
    ordered = sorted(listed, key=len, reverse=True) if longest_choice else listed
    allowed = "|".join(map(re.escape, ordered))
    return f"(?P<{field}>{allowed or '[^/]+'})"

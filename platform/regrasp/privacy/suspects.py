"""Finds the columns of a stream that could hold a picture or a sound."""

from collections.abc import Iterator, Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from regrasp.core.arrays import Float64Array, Int64Array
from regrasp.core.records import Log
from regrasp.privacy.arrays import arrays_of, as_matrix, numeric_columns, rows_per_s
from regrasp.privacy.likeness.pictures import (
    FEWEST_LEVELS,
    FEWEST_PIXELS,
    are_bytes,
    could_be_pictures,
)
from regrasp.privacy.likeness.sounds import could_be_sound, is_enough_for_sound, is_waveform

PICTURES, SOUND, ENCODED = "pictures", "sound", "encoded pictures or sound"
RUNS, VALUES_IN_A_RUN = 16, 2048
"""A stream is sampled in `RUNS` evenly spread runs of rows, and as many at its extremes."""
SHORTEST_ENCODED = 128
ENCODED_TEXT = (
    r"(?:[A-Za-z0-9+/_=-][\r\n]{0,2}){256}"  # base64 or hexadecimal
    r"|(?:[\d.e+-]*\d\.?[\s,;\[\]()]+){64}"  # a list of numbers
    r"|(?:\\x[0-9a-f]{2}[^\\]*(?:\\[^x][^\\]*)*){32}"  # bytes as Python prints them
    r"|(?:[\x00-\x08\x{fffd}][^\x00-\x08\x{fffd}]*){32}"  # bytes that were taken for text
)
FEWEST_UNTIMED_ROWS, UNTIMED_ROW = 4_000, 500
FEWEST_CROSSINGS = 0.03
"""The share of a sound's samples at which it crosses its median: 120 Hz, if sampled at 8 kHz."""


class Suspect(NamedTuple):
    """An array or a column, by the name that `not_media` takes, and what it could be."""

    name: str
    columns: Sequence[str]
    could_be: str


def suspects_in(log: Log, stream: str) -> Iterator[Suspect]:
    """Columns that belong to no large array are judged together, as they may be pixels too."""
    table = log.streams[stream]
    yield from _encoded_text(table)
    is_scan = log.types[stream].endswith("LaserScan")
    rate_hz, in_arrays = rows_per_s(log.times(stream)), set[str]()
    for name, columns in arrays_of(table).items():
        could_be = _judge(table, columns, rate_hz, is_scan)
        if could_be:
            yield Suspect(name, columns, could_be)
        if could_be or len(columns) >= FEWEST_PIXELS:
            in_arrays.update(columns)
    others = [column for column in numeric_columns(table) if column not in in_arrays]
    if len(others) >= FEWEST_PIXELS and PICTURES in _judge(table, others, 0, is_scan):
        yield Suspect("*", others, PICTURES)
    elif len(table) >= FEWEST_UNTIMED_ROWS and _is_untimed(log, stream):
        for column in others:
            if _oscillates(as_matrix(table, [column]).ravel()):
                yield Suspect(column, [column], SOUND)


def _judge(table: pa.Table, columns: Sequence[str], rate_hz: float, is_scan: bool) -> str:
    """What the columns could hold, or nothing."""
    if len(columns) < FEWEST_LEVELS and not is_enough_for_sound(len(columns), rate_hz):
        return ""
    places = _sample_runs(table, columns)
    if not places.size:
        return ""
    runs = as_matrix(table.select(columns).take(places.ravel()), columns)
    runs = runs.reshape(*places.shape, -1)
    # A row that is shorter than the longest ends in nulls.
    lengths = len(columns) - np.isnan(runs[..., ::-1]).argmin(axis=2)
    rows = [row[:length] for row, length in zip(runs[:, 0], lengths[:, 0], strict=True)]
    usual = runs[..., : int(np.median(lengths.min(axis=1)))]
    whole = usual[np.isfinite(usual).all(axis=(1, 2))]
    with np.errstate(all="ignore"):
        is_sound = whole.size and not is_scan and could_be_sound(whole, rate_hz)
        is_picture = could_be_pictures(rows, is_scan)
    if is_sound or is_picture:
        return " or ".join(compress([PICTURES, SOUND], [is_picture, is_sound]))
    return ENCODED if not is_scan and _are_packets(rows) else ""


def _sample_runs(table: pa.Table, columns: Sequence[str]) -> Int64Array:
    """Runs x consecutive rows, among the rows that carry the array."""
    first = table[columns[0]]
    rows = np.flatnonzero(first.is_valid().to_numpy())
    if not len(rows):
        return rows
    length = min(len(rows), max(2, VALUES_IN_A_RUN // len(columns)))
    probe = np.nan_to_num(as_matrix(table, [columns[len(columns) // 2]])[rows, 0]) / 2
    by_run = np.abs(probe - np.median(probe))[: len(rows) // length * length].reshape(-1, length)
    spread = np.linspace(0, len(by_run) - 1, RUNS).astype(np.int64)
    chosen = np.union1d(spread, by_run.max(axis=1).argsort()[-RUNS:])
    runs: Int64Array = rows[chosen[:, None] * length + np.arange(length)]
    return runs


def _are_packets(rows: Sequence[Float64Array]) -> bool:
    """Whether rows look like a codec's packets: bytes of all values, in rows of varying length."""
    values = np.concatenate(rows)
    if 2 * len(set(map(len, rows))) <= len(rows) or max(map(len, rows)) < FEWEST_LEVELS:
        return False
    return are_bytes(values) and len(np.unique(values)) > SHORTEST_ENCODED


def _encoded_text(table: pa.Table) -> Iterator[Suspect]:
    for column in (field.name for field in table.schema if pa.types.is_string(field.type)):
        long = table[column].filter(pc.greater(pc.binary_length(table[column]), SHORTEST_ENCODED))
        if len(long) and pc.any(pc.match_substring_regex(long, ENCODED_TEXT)).as_py():
            yield Suspect(column, [column], ENCODED)


def _is_untimed(log: Log, stream: str) -> bool:
    """Whether its rows were only counted, at a rate that may be another array's or a guess."""
    has_doubt = any(finding.kind in ("assumed_rate", "left_out") for finding in log.warnings)
    return has_doubt and log.times(stream)[0] == 0


def _oscillates(values: Float64Array) -> bool:
    values = values[np.isfinite(values)]
    rows = values[: len(values) // UNTIMED_ROW * UNTIMED_ROW].reshape(1, -1, UNTIMED_ROW)
    if not rows.size:
        return False
    sides = np.sign(values - np.median(values))
    sides = sides[sides != 0]
    crossings = np.count_nonzero(np.diff(sides))
    return bool(crossings > FEWEST_CROSSINGS * len(sides)) and is_waveform(rows)

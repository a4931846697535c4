"""One table as one stream: times first, rows in order, cells as numbers."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from regrasp.core.errors import UnreadableLogError
from regrasp.core.records import LOG_TIME, STAMP, Finding
from regrasp.core.spelling import plain_name
from regrasp.ingest.limits import MOST_ARRAY_COLUMNS
from regrasp.ingest.tables.clock import find_time_column, read_clock, unit_in
from regrasp.ingest.tables.files import read_sheet
from regrasp.ingest.tables.lists import list_slots, parse_lists
from regrasp.ingest.tables.long_format import pivot_if_long
from regrasp.ingest.tables.rostopic import name_as_in_bags
from regrasp.ingest.tables.sheet import Sheet
from regrasp.ingest.tables.values import Marks, is_plain_value, marks_of_table, parse_values
from regrasp.profile.logs import LogSettings


def is_log_header(settings: LogSettings, names: Sequence[str]) -> bool:
    """Whether a row names a time column."""
    return bool(find_time_column(names, settings))


def read_stream(path: Path, stream: str, settings: LogSettings) -> tuple[pa.Table, list[Finding]]:
    """A file's rows in order of time, and what was wrong with it. Errors do not name the file."""
    sheet = read_sheet(path, partial(is_log_header, settings), settings.encoding, settings.sheet)
    marks = frozenset(settings.decimal or ())
    if not sheet.typed:
        sheet, settings = _without_units_row(_without_remarks(sheet), settings)
        marks = marks or marks_of_table(sheet.cells)
    if not len(sheet.lines):
        raise UnreadableLogError("has column names but no rows. Export it again.")

    clock = read_clock(sheet, settings, marks)
    names = [name for name in sheet.names if name and name not in clock.columns]
    by_name = {name: dict(_channels(sheet, name, settings, marks)) for name in names}
    columns = {
        channel: cells for channels in by_name.values() for channel, cells in channels.items()
    }
    too_long = [name for name, channels in by_name.items() if not channels]
    sheet = replace(sheet, left_out=(*sheet.left_out, *too_long))
    times = {LOG_TIME: clock.log_time_ns, STAMP: clock.stamp_ns}
    others = {name: cells for name, cells in name_as_in_bags(columns).items() if name not in times}
    table = pa.table(times | others)

    timed = pc.is_valid(clock.log_time_ns)
    if not timed.true_count:
        raise UnreadableLogError("has no row with a time. Set `time_column` under [logs].")
    if timed.false_count:
        table = table.filter(timed)
    if pc.any(pc.less(table[LOG_TIME][1:], table[LOG_TIME][:-1])).as_py():
        table = table.sort_by(LOG_TIME)
    return pivot_if_long(table), _warnings(path, stream, sheet, timed, table[LOG_TIME][-1].as_py())


def _channels(
    sheet: Sheet, name: str, settings: LogSettings, marks: Marks
) -> Iterator[tuple[str, pa.Array]]:
    """A column by its name, or if its cells are lists a channel for each position."""
    column = sheet.column(name)
    is_text = plain_name(name) in map(plain_name, settings.text)
    if is_text or pa.types.is_temporal(column.cells.type):
        yield name, column.cells.cast(pa.string())
    elif pa.types.is_decimal(column.cells.type):
        yield name, column.cells.cast(pa.float64())
    elif sheet.typed:
        yield name, column.cells
    elif (lists := parse_lists(column)) is not None:
        yield from ((f"{name}.{index}", slot) for index, slot in enumerate(list_slots(lists)))
    else:
        yield name, parse_values(column, marks)


def _without_remarks(sheet: Sheet) -> Sheet:
    """Without comment lines that happen to have as many cells as the table."""
    first = sheet.cells.column(0)
    remark = pc.or_(pc.starts_with(first, "# "), pc.starts_with(first, "```"))
    return sheet.where(pc.invert(remark.fill_null(False)))


def _without_units_row(sheet: Sheet, settings: LogSettings) -> tuple[Sheet, LogSettings]:
    """Without a row of units below the header, but with the unit of time that it states."""
    time_column = find_time_column(sheet.names, settings)
    if len(sheet.lines) < 2:
        return sheet, settings
    row = dict(zip(sheet.names, sheet.row(0), strict=True))
    stated = row.get(time_column or "", "")
    if any(map(str.isdigit, stated)) or any(map(is_plain_value, row.values())):
        return sheet, settings
    unit = settings.time_unit or unit_in(stated)
    return sheet.rows(1, len(sheet.lines)), settings.model_copy(update={"time_unit": unit})


def _warnings(path: Path, stream: str, sheet: Sheet, timed: pa.Array, end_ns: int) -> list[Finding]:
    warnings = []
    if sheet.cut_line:
        message = (
            f"{path.name} is cut off in line {sheet.cut_line}, which is left out. "
            "Copy it again if the original is whole."
        )
        warnings.append(Finding("truncated", "warning", message, stream, end_ns, end_ns))
    for name in sheet.left_out:
        message = (
            f'{path.name}: "{name}" is not stored. Bytes, maps and lists of over '
            f"{MOST_ARRAY_COLUMNS:,} values could hold pictures or sound, and are never channels. "
            "Write what matters of it as columns of numbers, or pictures as a video beside it."
        )
        warnings.append(Finding("withheld", "warning", message, stream))
    if timed.false_count:
        line = sheet.lines[pc.index(timed, False).as_py()]
        message = (
            f"{path.name}: rows with no time are left out ({timed.false_count}, from line {line}). "
            "Fill in their times to keep them."
        )
        warnings.append(Finding("gap", "warning", message, stream, value=timed.false_count))
    return warnings

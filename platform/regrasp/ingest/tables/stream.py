"""One table as one stream: times first, rows in order, cells as numbers.

A long table, in which each row names its signal, is pivoted. The columns of `rostopic echo -p` are
named as they are when read from a bag.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from regrasp.core.errors import UnreadableLogError
from regrasp.core.records import LOG_TIME, STAMP, Finding
from regrasp.core.spelling import plain_name, plain_word
from regrasp.ingest.limits import MOST_ARRAY_COLUMNS, MOST_VALUES
from regrasp.ingest.tables.clock import find_time_column, read_clock, unit_in
from regrasp.ingest.tables.files import read_sheet
from regrasp.ingest.tables.sheet import MOST_COLUMNS, Sheet
from regrasp.ingest.tables.values import (
    Marks,
    is_plain_value,
    list_slots,
    marks_of_table,
    parse_lists,
    parse_values,
)
from regrasp.profile.logs import LogSettings

KEY_NAMES = {
    *("signal", "variable", "channel", "sensor", "tag", "field", "metric", "name", "joint"),
    *("signal_name", "variable_name", "channel_name", "sensor_name", "tag_name", "joint_name"),
}
VALUE = "value"

PREFIX = "field."
HEADER = "header."
MOST_JOINTS = 256

JOINT_NAME = re.compile(r"name(\d+)")
JOINT_VALUE = re.compile(r"(position|velocity|effort)(\d+)")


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
    columns = {name: cells for channels in by_name.values() for name, cells in channels.items()}
    too_long = [name for name, channels in by_name.items() if not channels]
    sheet = replace(sheet, left_out=(*sheet.left_out, *too_long))
    times = {LOG_TIME: clock.log_time_ns, STAMP: clock.stamp_ns}
    others = {name: cells for name, cells in _name_as_in_bags(columns).items() if name not in times}
    table = pa.table(times | others)

    timed = pc.is_valid(clock.log_time_ns)
    if not timed.true_count:
        raise UnreadableLogError("has no row with a time. Set `time_column` under [logs].")
    if timed.false_count:
        table = table.filter(timed)
    if pc.any(pc.less(table[LOG_TIME][1:], table[LOG_TIME][:-1])).as_py():
        table = table.sort_by(LOG_TIME)
    return _pivot_if_long(table), _warnings(path, stream, sheet, timed, table[LOG_TIME][-1].as_py())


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


def _pivot_if_long(table: pa.Table) -> pa.Table:
    """Pivot a sorted long table to a column for each name. Any other is returned as it is.

    It is long if a column of text is headed as a key, and either the rest is one column of values
    or most rows name another key than the row before.
    """
    keys = [column for column in table.schema if plain_word(column.name) in KEY_NAMES]
    if len(keys) != 1 or keys[0].type != pa.string():
        return table
    coded = table[keys[0].name].combine_chunks().fill_null("").dictionary_encode()
    key, names = coded.indices.to_numpy(), coded.dictionary.to_pylist()
    fields = table.drop_columns([LOG_TIME, STAMP, keys[0].name])
    takes_turns = 2 * np.count_nonzero(np.diff(key)) > len(key) >= 2 * len(names)
    if not takes_turns and list(map(plain_word, fields.column_names)) != [VALUE]:
        return table
    # Rows of one time become one, unless that would lose a value.
    times = table[LOG_TIME].to_numpy()
    row = np.cumsum(np.r_[False, np.diff(times) > 0])
    if len(np.unique(row * len(names) + key)) < len(key):
        row = np.arange(len(key))
    width = len(names) * fields.num_columns
    if width > MOST_COLUMNS or width * (row[-1] + 1) > MOST_VALUES:
        raise UnreadableLogError(
            f'names so many signals in "{keys[0].name}" that they pass the limit of '
            f"{MOST_COLUMNS:,} columns or {MOST_VALUES:,} values. Split it into files."
        )
    firsts = table.select([LOG_TIME, STAMP]).take(np.unique(row, return_index=True)[1])
    rows_by_key = np.split(np.argsort(key, kind="stable"), np.bincount(key).cumsum()[:-1])
    columns = {}
    for name, own_rows in zip(names, rows_by_key, strict=True):
        source = np.full(len(firsts), -1)
        source[row[own_rows]] = own_rows
        own = fields.take(pa.array(source, mask=source < 0))
        for field in own.column_names:
            is_plain = plain_word(field) == VALUE and name not in ("", LOG_TIME, STAMP)
            columns[name if is_plain else f"{field}.{name}"] = own[field]
    return pa.table([*firsts.columns, *columns.values()], [*firsts.column_names, *columns])


def _name_as_in_bags(columns: dict[str, pa.Array]) -> dict[str, pa.Array]:
    """`field.position3` becomes `position.elbow`. Other tables keep their names."""
    if not all(name.startswith(PREFIX) for name in columns):
        return columns
    fields = {name.removeprefix(PREFIX): cells for name, cells in columns.items()}
    fields = {name: cells for name, cells in fields.items() if not name.startswith(HEADER)}
    slots = filter(None, map(JOINT_NAME.fullmatch, fields))
    joint_names = {slot[1]: fields[slot[0]].cast(pa.string()) for slot in slots}
    named: dict[str, pa.Array] = {}
    for name, cells in fields.items():
        slot = JOINT_VALUE.fullmatch(name)
        if slot and slot[2] in joint_names:
            _sort_into_joints(named, slot[1], joint_names[slot[2]], cells)
        elif not JOINT_NAME.fullmatch(name):
            named[name] = cells
    return named


def _sort_into_joints(
    named: dict[str, pa.Array], quantity: str, joints: pa.Array, cells: pa.Array
) -> None:
    """A slot may hold another joint in each row, so each value goes by its own row's name."""
    if pa.types.is_string(cells.type):
        return
    distinct = joints.drop_null().unique().to_pylist()
    if len(distinct) > MOST_JOINTS:
        raise UnreadableLogError(f"names more than {MOST_JOINTS} joints. Export it again.")
    for joint in distinct:
        channel = f"{quantity}.{joint}"
        values = pc.if_else(pc.equal(joints, joint), cells, None)
        named[channel] = pc.coalesce(named.get(channel, values), values)

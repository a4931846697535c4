"""The rows of a labels file, and the logs that they name."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cached_property
from pathlib import Path, PurePosixPath

import pyarrow as pa
import pyarrow.compute as pc

from regrasp.core.errors import LabelsError, UnreadableLogError, list_choices
from regrasp.core.labels.kinds import KNOWN_KINDS
from regrasp.core.records import Label
from regrasp.core.spelling import plain_word
from regrasp.core.units import NS_PER_S
from regrasp.ingest.labels.wide import naming_column, one_label_a_row
from regrasp.ingest.source import LogSource
from regrasp.ingest.tables.dates import DATE_LIKE, dates_to_ns
from regrasp.ingest.tables.files import read_sheet
from regrasp.ingest.tables.sheet import Column, Sheet
from regrasp.ingest.tables.time_names import unit_in
from regrasp.ingest.tables.times import (
    NO_TIME,
    each_number_to_ns,
    may_be_day_numbers,
    numbers_to_ns,
)
from regrasp.ingest.tables.values import NUMBER, Marks, plain_numbers, proven_marks, without_missing
from regrasp.ingest.tables.zones import without_zone
from regrasp.profile import vocabulary
from regrasp.profile.labels import LabelSettings
from regrasp.profile.logs import LogSettings
from regrasp.profile.vocabulary import BAD

REQUIRED = ("log", "kind", "value")
TIMES = ("start", "end")
COLUMNS = (*REQUIRED, *TIMES, "confidence")
TYPING_ERROR_LIKENESS = 0.8

HEADING = re.compile(
    rf"({'|'.join(COLUMNS)})(_?(name|file|time))?(_*[(\[]?[mun]?s(ec|econds)?[)\]]?)?"
)
KIND = re.compile(r"\w+")


@dataclass(frozen=True)
class Row:
    """A label, with the log as the file names it."""

    log: str
    line: int
    label: Label


def read_rows(path: Path, settings: LabelSettings, logs: LogSettings) -> list[Row]:
    """Every row of a labels file. One that cannot be understood refuses the file.

    A row whose value is empty, `n/a` or the like is among them: see `is_no_value`.
    """
    try:
        sheet = read_sheet(path, lambda names: {"log", "kind"} <= set(map(_heading, names)))
        is_wide = not {"kind", "value"} & set(map(_heading, sheet.names))
        if is_wide:
            sheet = read_sheet(path, lambda names: bool(naming_column(names)))
        if sheet.cut_line:
            raise UnreadableLogError(f"line {sheet.cut_line} lacks some cells. Complete it.")
        if is_wide:
            shared = [name for name in sheet.names if _heading(name) not in (None, "log")]
            sheet = one_label_a_row(sheet, shared, settings)
        return _rows(sheet, settings, logs)
    except (UnreadableLogError, OSError) as error:
        raise LabelsError(f"{path}: {error}") from None


def _rows(sheet: Sheet, settings: LabelSettings, logs: LogSettings) -> list[Row]:
    columns = _find_columns(sheet)
    for name in ("log", "kind"):
        empty = pc.is_null(columns[name].cells)
        if empty.true_count:
            line = sheet.lines[pc.index(empty, True).as_py()]
            raise UnreadableLogError(f"line {line} has no {name}. Fill it in, or remove the row.")
    names = columns["log"].cells.to_pylist()
    kinds = _standard_kinds(columns["kind"], settings)
    values = _standard_values(columns["value"], kinds, settings)
    starts, ends = (times.to_pylist() for times in _spans(columns["start"], columns["end"], logs))
    confidences = _confidences(columns["confidence"])
    rows = zip(names, sheet.lines.tolist(), kinds, values, starts, ends, confidences, strict=True)
    return [
        Row(name, line, Label(kind, value, start, end, confidence=confidence))
        for name, line, kind, value, start, end, confidence in rows
    ]


def _heading(name: str) -> str | None:
    """The column that a name such as `Start time (s)` stands for."""
    fit = HEADING.fullmatch(
        plain_word(re.sub(r"[(\[]\s*[)\]]", "", without_zone(name))).rstrip("_")
    )
    return fit[1] if fit else None


def _find_columns(sheet: Sheet) -> dict[str, Column]:
    """Times may be left out, unless a column that is not understood might hold them."""
    found: dict[str, Column] = {}
    for name in sheet.names:
        if (heading := _heading(name)) in found:
            raise UnreadableLogError(f'has two columns for "{heading}". Keep one.')
        if heading:
            text = pc.utf8_normalize(sheet.column(name).cells.cast(pa.string()), "NFC")
            found[heading] = Column(name, text, sheet.lines)
    has_others = len(found) < len([name for name in sheet.names if name])
    for heading in (*REQUIRED, *(TIMES if has_others else ())):
        if heading not in found:
            raise UnreadableLogError(
                f'has no column "{heading}". It needs log, start, end, kind, value, '
                f"and has: {list_choices(heading, sheet.names)}."
            )
    empty = pa.nulls(len(sheet.lines), pa.string())
    return {name: found.get(name, Column(name, empty, sheet.lines)) for name in COLUMNS}


def _standard_kinds(column: Column, settings: LabelSettings) -> list[str]:
    """Any word is a kind, but `failiure` or `fault` would hide a failure, so it is refused."""
    known = [*KNOWN_KINDS, *settings.vocabulary]
    standard = {}
    for typed in column.cells.unique().to_pylist():
        kind = standard[typed] = plain_word(typed).rstrip(".:")
        close = get_close_matches(kind, KNOWN_KINDS, cutoff=TYPING_ERROR_LIKENESS)
        if kind not in known and (close or kind in BAD.split() or not KIND.fullmatch(kind)):
            raise column.error_at(
                pc.equal(column.cells, typed),
                f"is no kind of label. Write one of {list_choices(kind, known)}, "
                "or list it in `vocabulary` under [labels].",
            )
    return [standard[typed] for typed in column.cells.to_pylist()]


def _standard_values(column: Column, kinds: Sequence[str], settings: LabelSettings) -> list[str]:
    """Values that differ only in letter case or spacing all take the commonest spelling.

    Of spellings that are as common, the first in the alphabet: the order of the rows is no data.
    """
    typed = list(zip(kinds, column.cells.fill_null("").to_pylist(), strict=True))
    commonest: dict[tuple[str, str], str] = {}
    standard = {}
    for (kind, value), _ in sorted(Counter(typed).items(), key=lambda pair: (-pair[1], pair[0])):
        spelled = vocabulary.standard_value(kind, value, settings)
        is_stated = not vocabulary.is_no_value(kind, spelled, settings)
        if kind == "split" and is_stated and not vocabulary.is_understood(kind, spelled, settings):
            wrong = pa.array([pair == (kind, value) for pair in typed])
            raise column.error_at(wrong, vocabulary.not_understood(kind))
        standard[kind, value] = commonest.setdefault((kind, plain_word(spelled)), spelled)
    return [standard[pair] for pair in typed]


def _spans(start: Column, end: Column, logs: LogSettings) -> tuple[pa.Array, pa.Array]:
    marks = frozenset(logs.decimal or proven_marks([start.cells, end.cells]))
    starts, ends = _times(start, logs, marks), _times(end, logs, marks)
    startless = pc.and_(pc.is_null(starts), pc.is_valid(ends))
    end.refuse(startless, "has no start. Give one, or no times for the whole log.")
    end.refuse(pc.less(ends, starts), "is before the start. Swap or correct them.")
    ends = pc.coalesce(ends, starts)
    seconds = (times.drop_null().to_numpy() / NS_PER_S for times in (starts, ends))
    if not unit_in(start.name) and may_be_day_numbers(*seconds):
        raise start.error_at(
            pc.is_valid(starts),
            "may be a spreadsheet's day number. Format the times as dates, or if they are "
            'seconds name the column "start_s".',
        )
    return starts, ends


def _times(column: Column, logs: LogSettings, marks: Marks) -> pa.Array:
    """Seconds or dates, cell by cell. A number too large for seconds is in a finer unit."""
    cells = without_missing(column).cells
    errors = pc.and_(pc.is_null(cells), pc.starts_with(column.cells, "#"))
    dated = pc.match_substring_regex(cells, DATE_LIKE)
    numeric = pc.match_substring_regex(cells, NUMBER)
    column.refuse(pc.or_kleene(errors, pc.invert(pc.or_(dated, numeric))), NO_TIME)
    dates = dates_to_ns(column.holding(pc.if_else(dated, cells, None)), logs)
    numbers = column.holding(plain_numbers(column.holding(pc.if_else(dated, None, cells)), marks))
    unit = unit_in(column.name)
    return pc.coalesce(dates, numbers_to_ns(numbers, unit) if unit else each_number_to_ns(numbers))


def _confidences(column: Column) -> list[float]:
    shares = plain_numbers(without_missing(column), frozenset()).cast(pa.float64()).fill_null(1.0)
    is_share = pc.and_(pc.greater_equal(shares, 0), pc.less_equal(shares, 1))
    column.refuse(pc.invert(is_share), "is no confidence. Write a number from 0 to 1.")
    return list(shares.to_pylist())


def place_of(folder: Path, source: LogSource) -> Path:
    """A log's whole path. A bag that is itself the folder searched bears that folder's name."""
    is_the_folder = source.name == folder.name and not (folder / source.name).exists()
    return folder if is_the_folder else folder / source.name


class LogNames:
    """A log answers to any end of its path or its files' paths, with or without the suffix.

    The path from the labels file comes first, so `a.csv` can be told from `old/a.csv`.
    """

    def __init__(self, folder: Path, sources: Sequence[LogSource], below: Path) -> None:
        self._folder, depth = folder, len(below.parts)
        self._by_path: dict[str, LogSource] = {}
        for source in sources:
            parts = (*folder.parts, *source.name.split("/"))
            if source.name == folder.name:
                parts = place_of(folder, source).parts
            if parts[:depth] == below.parts:
                self._by_path["/".join(parts[depth:]) or "."] = source

    def fitting(self, name: str) -> list[str]:
        """The logs that a name fits."""
        if name not in self._by_path:
            name = PurePosixPath(name.replace("\\", "/")).as_posix()
        if name in self._by_path:
            return [self._by_path[name].name]
        return sorted(self._by_ending.get(fold(name), ()))

    @cached_property
    def _by_ending(self) -> dict[str, set[str]]:
        """Built only if some row gives less than a log's whole path."""
        names = defaultdict(set)
        for source in self._by_path.values():
            for path in {place_of(self._folder, source), *source.files}:
                for ending in _endings(path):
                    names[ending].add(source.name)
        return names


def _endings(path: Path) -> list[str]:
    parts = fold(path.as_posix()).split("/")
    endings = ["/".join(parts[first:]) for first in range(len(parts))]
    suffix = fold(path.suffix)
    return [*endings, *(ending.removesuffix(suffix) for ending in endings)]


def fold(name: str) -> str:
    """macOS stores accents apart from their letters, and Windows ignores letter case."""
    return unicodedata.normalize("NFC", name).casefold()

"""A labels file with a row for each log and a column for each kind, such as `file,label,task`."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from regrasp.core.errors import UnreadableLogError, first_few
from regrasp.core.roles import words_of
from regrasp.core.spelling import plain_word
from regrasp.ingest.labels.runs import FLAGS, OUTCOME_WORDS, RAISED, SUCCESS_WORDS, UNKNOWN_CAUSE
from regrasp.ingest.tables.sheet import Sheet
from regrasp.profile.labels import LabelSettings
from regrasp.profile.vocabulary import WHOLE_NUMBER, is_no_value, is_understood, standard_value

NAMING_WORDS = (
    *("log", "file", "filename", "filepath", "fname", "path", "clip", "video", "audio", "wav"),
    *("recording", "folder", "attempt", "episode", "run", "trial"),
)
"""What the column that names the logs is called, the surest first."""
FILLER_WORDS = {"name", "id", "relative", "is", "was", "has"}
FAILURE_WORDS = {"failure", "failed", "fail", "fault", "faulty", "anomaly", "anomalous", "cause"}
NOTE_WORDS = {"note", "notes", "comment", "comments", "remark", "remarks", "description"}
MOST_VALUES_SHOWN = 5


def naming_column(names: Sequence[str]) -> str | None:
    """The heading of the column that names the logs."""
    words = {name: words_of(name) - FILLER_WORDS for name in names}
    fitting = [name for name in names if words[name] and words[name] <= set(NAMING_WORDS)]
    return min(fitting, key=lambda name: min(map(NAMING_WORDS.index, words[name])), default=None)


def one_label_a_row(sheet: Sheet, shared: Collection[str], settings: LabelSettings) -> Sheet:
    """The sheet with the columns log, kind and value. Those in `shared` hold for a whole row."""
    naming = naming_column(sheet.names)
    others = [name for name in sheet.names if name not in (naming, *shared)]
    stating = [name for name in others if re.search(r"\w", name)]
    if not (naming and stating):
        return sheet
    rows: list[int] = []
    kinds: list[str] = []
    values: list[str] = []
    for name in stating:
        cells = sheet.column(name).cells.cast(pa.string()).to_pylist()
        filled = {row: WHOLE_NUMBER.sub(r"\1", cell) for row, cell in enumerate(cells) if cell}
        kind = _kind_of(name, set(filled.values()), settings)
        if kind in ("outcome", "failure"):
            # An empty cell may be meant as a clean run, so it is counted among those without value.
            filled = dict.fromkeys(range(len(cells)), "") | filled
        rows += filled
        kinds += [kind] * len(filled)
        for cell in filled.values():
            is_raised = kind == "failure" and plain_word(cell) in RAISED
            is_renamed = standard_value(kind, cell, settings) != cell
            values.append(UNKNOWN_CAUSE if is_raised and not is_renamed else cell)
    places = np.array(rows, np.int64)
    columns = {"log": sheet.cells[naming], **{name: sheet.cells[name] for name in shared}}
    long = pa.table(columns).take(places)
    for heading, texts in ("kind", kinds), ("value", values):
        long = long.append_column(heading, pa.array(texts, pa.string()))
    in_order = np.argsort(places, kind="stable")
    return replace(sheet, cells=long.take(in_order), lines=sheet.lines[places[in_order]])


def _kind_of(heading: str, cells: Collection[str], settings: LabelSettings) -> str:
    """A heading is its own kind, unless it is another word for the outcome or the failure."""
    words = words_of(heading) - FILLER_WORDS
    kind = "_".join(re.findall(r"\w+", plain_word(heading)))
    if not words or kind == "outcome" or kind in settings.vocabulary:
        return kind
    if words <= SUCCESS_WORDS:
        return "outcome"
    if words & FAILURE_WORDS and words <= FAILURE_WORDS | {"type", "mode", "class"}:
        return "failure"
    if words <= NOTE_WORDS:
        return "note"
    if words <= (OUTCOME_WORDS | {"labels", "target"}) - {"quality"}:
        return _kind_of_verdicts(heading, cells, settings)
    return kind


def _kind_of_verdicts(heading: str, cells: Collection[str], settings: LabelSettings) -> str:
    """Below `label` or `class` stand outcomes, or causes beside a word for a clean run."""
    renamed = {plain_word(value) for value in settings.rename}
    outcomes = {
        cell: standard_value("outcome", cell, settings)
        for cell in cells
        if plain_word(cell) not in FLAGS - renamed
    }
    known = {value for value in outcomes.values() if is_understood("outcome", value, settings)}
    stated = {cell for cell in cells if not is_no_value("outcome", cell, settings)}
    if "failure" in known or all(outcomes.get(cell) in known for cell in stated):
        return "outcome"
    if any(standard_value("failure", cell, settings) == "none" for cell in outcomes):
        return "failure"
    raise UnreadableLogError(
        f'the column "{heading}" holds {first_few(sorted(stated), MOST_VALUES_SHOWN)}, which do '
        'not say what failed. Head it "success" if 1 means that the attempt succeeded, "failure" '
        'if it holds causes or 1 means a failure, or with another kind, such as "task".'
    )

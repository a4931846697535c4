"""Labels that a log states itself, in a column or on a topic."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import groupby

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from regrasp.core.errors import LabelsError, list_choices
from regrasp.core.labels.kinds import BY_FLAGS, NO_FAILURE
from regrasp.core.records import LOG_TIME, STAMP, Finding, Label, Log
from regrasp.core.spelling import plain_name, plain_word
from regrasp.profile.labels import LabelSettings
from regrasp.profile.vocabulary import is_no_value, standard_value

OFF_WORDS = {"", "0", "0.0", "false", "no", "off", "none", "ok", "n"}


@dataclass(frozen=True)
class ValueRun:
    """A span over which a column kept one value: from that value's first row to the next's."""

    value: str
    start_ns: int
    end_ns: int

    @property
    def is_on(self) -> bool:
        """Whether the value, as a flag, is set."""
        return plain_word(self.value.removeprefix("-")) not in OFF_WORDS


def labels_in_log(log: Log, settings: LabelSettings) -> list[Label]:
    """The labels in the columns that the profile names. A log that lacks a column has none.

    A column of failures also states that nothing else failed, which is the label `failure: none`.
    """
    labels: list[Label] = []
    for reference, cause in settings.failures.items():
        labels += _flagged_failures(_stating_runs(log, reference, "failure", settings), cause)
    if settings.success and (runs := _stating_runs(log, settings.success, "outcome", settings)):
        labels.append(Label("outcome", "success" if any(run.is_on for run in runs) else "failure"))
    for name, reference in settings.columns.items():
        kind = plain_word(name)
        labels += _stated(kind, _stating_runs(log, reference, kind, settings), settings)
    return list(dict.fromkeys(labels))


def placeholders_in_log(log: Log, settings: LabelSettings) -> list[Finding]:
    """For each of those columns, how much of it says nothing: `n/a`, `-`, `?`."""
    kinds = dict.fromkeys(settings.failures, "failure")
    kinds |= {settings.success: "outcome"} if settings.success else {}
    kinds |= {reference: plain_word(kind) for kind, reference in settings.columns.items()}
    findings = []
    for reference, kind in kinds.items():
        if blank := [
            run for run in runs_of(log, reference) if _is_placeholder(run, kind, settings)
        ]:
            message = (
                f'"{reference}" holds placeholders such as "{blank[0].value}", which give no '
                f"label (spans: {len(blank)}). If one has a meaning, `rename` it under [labels]."
            )
            findings.append(Finding("unlabelled", "info", message))
    return findings


def _stating_runs(log: Log, reference: str, kind: str, settings: LabelSettings) -> list[ValueRun]:
    """A column's runs with placeholders emptied, or no runs if it holds nothing else."""
    runs = runs_of(log, reference)
    blank = {run for run in runs if _is_placeholder(run, kind, settings)}
    cleared = [replace(run, value="") if run in blank else run for run in runs]
    return cleared if cleared == runs or any(run.value for run in cleared) else []


def _is_placeholder(run: ValueRun, kind: str, settings: LabelSettings) -> bool:
    value = standard_value(kind, run.value, settings)
    return bool(run.value.strip()) and is_no_value(kind, value, settings)


def _flagged_failures(runs: list[ValueRun], cause: str) -> Iterator[Label]:
    if runs:
        yield Label("failure", NO_FAILURE, version=BY_FLAGS)
    for is_on, alike in groupby(runs, key=lambda run: run.is_on):
        if is_on:
            raised = list(alike)
            yield Label("failure", cause, raised[0].start_ns, raised[-1].end_ns)


def _stated(kind: str, runs: list[ValueRun], settings: LabelSettings) -> Iterator[Label]:
    if runs and kind == "failure":
        yield Label("failure", NO_FAILURE)
    stated = [run for run in runs if run.value]
    for run in stated:
        value = standard_value(kind, run.value, settings)
        if kind == "failure":
            if value != NO_FAILURE:
                yield Label(kind, value, run.start_ns, run.end_ns)
        elif len(stated) == 1 and kind in ("outcome", "group", "split"):
            yield Label(kind, value)
        elif plain_word(value) != "none":
            yield Label(kind, value, run.start_ns, run.end_ns)


def runs_of(log: Log, reference: str) -> list[ValueRun]:
    """An empty cell of text is a value of its own. An empty number or flag changes nothing."""
    found = _find_column(log, reference)
    if found is None:
        return []
    stream, name = found
    cells = log.streams[stream][name].combine_chunks()
    if pa.types.is_string(cells.type):
        cells = cells.fill_null("")
    stated = pc.invert(pc.is_null(cells, nan_is_null=True))
    if not stated.true_count:
        return []
    times = log.times(stream)[np.asarray(stated)]
    encoded = pc.run_end_encode(cells.filter(stated))
    starts = times[np.r_[0, encoded.run_ends.to_numpy()[:-1]]]
    ends = np.maximum(starts, np.r_[starts[1:] - 1, log.span_ns[1]])
    values = encoded.values.cast(pa.string()).to_pylist()
    return list(map(ValueRun, values, starts.tolist(), ends.tolist()))


def _find_column(log: Log, reference: str) -> tuple[str, str] | None:
    wanted = plain_name(reference)
    found = [
        (stream, name)
        for stream, table in log.streams.items()
        for name in table.column_names
        if name not in (LOG_TIME, STAMP)
        and wanted in map(plain_name, (name, stream, f"{stream}:{name}"))
    ]
    if len(found) > 1:
        choices = list_choices(reference, (f"{stream}:{name}" for stream, name in found))
        raise LabelsError(f'{log.name}: "{reference}" under [labels] could be any of: {choices}.')
    return found[0] if found else None

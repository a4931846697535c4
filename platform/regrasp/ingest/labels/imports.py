"""The labels that users bring: a file beside the logs, and the names of folders and files."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

from regrasp.core.errors import LabelsError, first_few, list_choices
from regrasp.core.labels.kinds import is_failure
from regrasp.core.labels.precedence import says_whether_it_failed
from regrasp.core.records import Label
from regrasp.core.spelling import plain_word
from regrasp.ingest.labels.file import Row, read_rows
from regrasp.ingest.labels.log_names import LogNames, place_of
from regrasp.ingest.labels.search import labels_files, unread_files
from regrasp.ingest.source import LogSource
from regrasp.profile.labels import LabelSettings
from regrasp.profile.logs import LogSettings
from regrasp.profile.pattern import LOG_FIELD, STREAM_FIELD, fit_pattern
from regrasp.profile.vocabulary import is_no_value, is_understood, not_understood, standard_value

DEFAULTS = LogSettings()
MOST_NAMES_SHOWN = 5


@dataclass(frozen=True)
class Imported:
    """The labels of each log that has some, by its name, and what could not be used."""

    by_log: dict[str, tuple[Label, ...]]
    warnings: tuple[str, ...]


def import_labels(
    root: Path, sources: Sequence[LogSource], settings: LabelSettings, logs: LogSettings = DEFAULTS
) -> Imported:
    """The labels for the logs found at `root`, a folder or one log. No log is decoded."""
    folder = root.absolute() if root.is_dir() else root.absolute().parent
    by_log = {source.name: list(_in_path(folder, source, settings, logs)) for source in sources}
    is_blank = cache(partial(is_no_value, settings=settings))
    unstated = _drop_blanks(by_log, is_blank)
    paths = list(labels_files(folder, sources, settings))
    warnings = list(unread_files(folder, sources, paths)) if root.is_dir() else []
    for path in paths:
        names = LogNames(folder, sources, below=folder if settings.file else path.parent)
        unmatched, blank = [], []
        for row in read_rows(path, settings, logs):
            fitting = names.fitting(row.log)
            if len(fitting) > 1:
                raise LabelsError(
                    f'{path}: line {row.line}: "{row.log}" fits {len(fitting)} logs. '
                    f"Write one of: {list_choices(row.log, fitting)}."
                )
            if fitting and is_blank(row.label.kind, row.label.value):
                blank.append(row)
            elif fitting:
                by_log[fitting[0]].append(row.label)
            elif root.is_dir():
                unmatched.append(row)
        if unmatched:
            warnings.append(_name_no_log(path, unmatched))
        if blank:
            warnings.append(_state_nothing(path, blank))
    if unstated:
        warnings.append(
            f"The paths of {len(unstated)} logs, such as {unstated[0]}, have a word such as "
            '"unknown" where a label should be. They get no label from it.'
        )
    labelled = {name: tuple(dict.fromkeys(labels)) for name, labels in by_log.items() if labels}
    return Imported(
        labelled,
        (*warnings, *_unknown_outcomes(labelled, settings), *_unjudged(labelled, settings)),
    )


def _in_path(
    folder: Path, source: LogSource, settings: LabelSettings, logs: LogSettings
) -> Iterator[Label]:
    """The labels that a log's folder and the fields of the profile's pattern state."""
    fit = fit_pattern(logs.pattern, source.files[0]) if logs.pattern else None
    stated = fit.groupdict() if fit else {}
    if settings.folder:
        stated[plain_word(settings.folder)] = place_of(folder, source).parent.name
    for kind, typed in stated.items():
        if kind in (LOG_FIELD, STREAM_FIELD):
            continue
        value = standard_value(kind, typed, settings)
        is_stated = not is_no_value(kind, value, settings)
        if kind == "split" and is_stated and not is_understood(kind, value, settings):
            raise LabelsError(f'{source.name}: "{typed}" in its path {not_understood(kind)}')
        yield Label(kind, value)


def _drop_blanks(by_log: dict[str, list[Label]], is_blank: Callable[[str, str], bool]) -> list[str]:
    """Remove the labels that state nothing, and return the logs that had any."""
    changed = []
    for name, labels in by_log.items():
        stated = [label for label in labels if not is_blank(label.kind, label.value)]
        if len(stated) < len(labels):
            by_log[name] = stated
            changed.append(name)
    return changed


def _state_nothing(path: Path, rows: Sequence[Row]) -> str:
    counts = Counter(f'{row.label.kind} "{row.label.value}"' for row in rows)
    shown = ", ".join(f"{what} ({count})" for what, count in counts.most_common(MOST_NAMES_SHOWN))
    return (
        f"{path}: some rows ({len(rows)}, from line {rows[0].line}) have no value, and give no "
        f'label: {shown}. For a failure write its cause, "other" if that is not known, or "none" '
        "if nothing failed."
    )


def _unjudged(by_log: dict[str, tuple[Label, ...]], settings: LabelSettings) -> list[str]:
    """Warn of logs with phases but no verdict, which their labeller may have meant as clean."""
    names = [
        name
        for name, labels in by_log.items()
        if any(label.kind == "phase" for label in labels)
        and not any(map(says_whether_it_failed, labels))
    ]
    has_failures = any(is_failure(label) for labels in by_log.values() for label in labels)
    if not names or not has_failures or settings.failures or "failure" in settings.columns:
        return []
    return [
        f"Some logs ({len(names)}, such as {names[0]}) have phases, but no label says whether they "
        'failed, so they do not count as clean. Give each that is a row with failure "none".'
    ]


def _name_no_log(path: Path, rows: Sequence[Row]) -> str:
    names = first_few(list(dict.fromkeys(row.log for row in rows)), MOST_NAMES_SHOWN)
    return (
        f"{path}: no log is named {names}. Those rows ({len(rows)}, from line "
        f"{rows[0].line}) are not used. Correct the names, or add the logs."
    )


def _unknown_outcomes(by_log: dict[str, tuple[Label, ...]], settings: LabelSettings) -> list[str]:
    log_of = {
        (label.kind, label.value): name
        for name, labels in by_log.items()
        for label in labels
        if not is_understood(label.kind, label.value, settings)
    }
    return [f'{log}: "{value}" {not_understood(kind)}' for (kind, value), log in log_of.items()]

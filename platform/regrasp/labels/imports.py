"""The labels that users bring: a file beside the logs, and the names of folders and files."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from regrasp.errors import LabelsError, list_choices
from regrasp.labels.columns import labels_in_log
from regrasp.labels.file import Row, read_rows
from regrasp.labels.log_names import LogNames, place_of
from regrasp.labels.words import is_understood, not_understood, standard_value
from regrasp.logs.source import LogSource
from regrasp.logs.tables.files import is_labels_file
from regrasp.profile.labels import LabelSettings
from regrasp.profile.logs import LogSettings
from regrasp.profile.pattern import LOG_FIELD, STREAM_FIELD, fit_pattern
from regrasp.profile.spelling import plain_word
from regrasp.records import Label

__all__ = ["Imported", "import_labels", "labels_in_log"]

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
    warnings: list[str] = []
    for path in _labels_files(folder, sources, settings):
        names = LogNames(folder, sources, below=folder if settings.file else path.parent)
        unmatched = []
        for row in read_rows(path, settings, logs):
            fitting = names.fitting(row.log)
            if len(fitting) > 1:
                raise LabelsError(
                    f'{path}: line {row.line}: "{row.log}" fits {len(fitting)} logs. '
                    f"Write one of: {list_choices(row.log, fitting)}."
                )
            if fitting:
                by_log[fitting[0]].append(row.label)
            elif root.is_dir():
                unmatched.append(row)
        if unmatched:
            warnings.append(_name_no_log(path, unmatched))
    labelled = {name: tuple(dict.fromkeys(labels)) for name, labels in by_log.items() if labels}
    return Imported(labelled, (*warnings, *_unknown_outcomes(labelled, settings)))


def _labels_files(
    folder: Path, sources: Sequence[LogSource], settings: LabelSettings
) -> Iterator[Path]:
    """The file that the profile names, or those in the logs' folders from the root down."""
    if settings.file:
        path = folder / Path(settings.file).expanduser()
        if not path.is_file():
            raise LabelsError(f"{path}: no such file. Correct `file` under [labels].")
        yield path
        return
    parents = {parent for source in sources for parent in source.files[0].parents}
    for parent in sorted({folder, *(each for each in parents if each.is_relative_to(folder))}):
        found = sorted(filter(is_labels_file, parent.iterdir()))
        if len(found) > 1:
            raise LabelsError(
                f"{parent}: holds both {found[0].name} and {found[1].name}. "
                "Keep one, or name it with `file` under [labels]."
            )
        yield from found


def _in_path(
    folder: Path, source: LogSource, settings: LabelSettings, logs: LogSettings
) -> Iterator[Label]:
    """The labels that a log's folder and the fields of the profile's pattern state."""
    fit = fit_pattern(logs.pattern, source.files[0])
    stated = fit.groupdict() if fit else {}
    if settings.folder:
        stated[plain_word(settings.folder)] = place_of(folder, source).parent.name
    for kind, typed in stated.items():
        if kind in (LOG_FIELD, STREAM_FIELD):
            continue
        value = standard_value(kind, typed, settings)
        if kind == "split" and not is_understood(kind, value, settings):
            raise LabelsError(f'{source.name}: "{typed}" in its path {not_understood(kind)}')
        yield Label(kind, value)


def _name_no_log(path: Path, rows: Sequence[Row]) -> str:
    names = list(dict.fromkeys(row.log for row in rows))
    shown = ", ".join(names[:MOST_NAMES_SHOWN])
    more = f" and {len(names) - MOST_NAMES_SHOWN} more" if len(names) > MOST_NAMES_SHOWN else ""
    return (
        f"{path}: no log is named {shown}{more}. Those rows ({len(rows)}, from line "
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

"""The labels that users bring: a file beside the logs, and the names of folders and files.

A file that looks like a labels file and is not read is named, with the reason.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from typing import get_args

from regrasp.core.errors import LabelsError, first_few, list_choices
from regrasp.core.journal import Reason
from regrasp.core.labels.kinds import is_failure
from regrasp.core.labels.precedence import says_whether_it_failed
from regrasp.core.records import Label
from regrasp.core.spelling import plain_word
from regrasp.ingest.containers.exports import DESCRIPTIONS
from regrasp.ingest.labels.file import LogNames, Row, place_of, read_rows
from regrasp.ingest.labels.origins import IN_PATH, either
from regrasp.ingest.labels.runs import find_run_tables, labels_of_runs
from regrasp.ingest.media.recordings import MEDIA_FORMAT, fit_media
from regrasp.ingest.reader import files_below
from regrasp.ingest.source import LogSource
from regrasp.ingest.tables.files import LABELS_NAME, SUFFIXES, has_labels_header, is_labels_file
from regrasp.ingest.tables.runs import is_run_table
from regrasp.profile.labels import LabelSettings
from regrasp.profile.logs import LOG_FIELD, STREAM_FIELD, LogSettings, fit_pattern
from regrasp.profile.vocabulary import (
    SPELLINGS,
    is_no_value,
    is_understood,
    not_understood,
    standard_value,
)
from regrasp.storage.places import readable

DEFAULTS = LogSettings()
MOST_NAMES_SHOWN = 5
CLIP_NAME = re.compile(rf"\dZ?_({'|'.join(get_args(Reason))})\.mcap$")
"""No log is decoded here, so a clip is known by the name that its node gave it."""

TEXT_SUFFIXES = (".txt", ".tab", ".dat", "")
OTHER_SPREADSHEETS = (".xls", ".xlsb", ".numbers")
OTHER_TEXTS = (".json", ".jsonl", ".ndjson", ".yaml", ".yml")
SAVE_AGAIN = "Save it as labels.csv, with the columns log, start, end, kind and value."


@dataclass(frozen=True)
class Imported:
    """The labels of each log that has some, by its name, and what could not be used."""

    by_log: dict[str, tuple[Label, ...]]
    warnings: tuple[str, ...]
    origins: dict[tuple[str, str], str] = field(default_factory=dict)
    """The file that states each kind of each log, by the log's name and the kind."""


def import_labels(
    root: Path, sources: Sequence[LogSource], settings: LabelSettings, logs: LogSettings = DEFAULTS
) -> Imported:
    """The labels for the logs found at `root`, a folder or one log. No log is decoded."""
    folder = root.absolute() if root.is_dir() else root.absolute().parent
    by_log = {source.name: list(_in_path(folder, source, settings, logs)) for source in sources}
    is_blank = cache(partial(is_no_value, settings=settings))
    _drop_folders_of_clips(by_log, settings)
    unstated = _drop_blanks(by_log, is_blank)
    origins = {(name, label.kind): IN_PATH for name, own in by_log.items() for label in own}
    paths = list(_labels_files(folder, sources, settings, logs))
    run_tables = find_run_tables(folder, logs)
    warnings = list(_unread_files(folder, sources, [*paths, *run_tables])) if root.is_dir() else []
    for path in run_tables:
        of_runs, notices = labels_of_runs(path, sources, settings, logs, len(run_tables) == 1)
        warnings += notices
        for name, labels in of_runs.items():
            by_log[name] += labels
        stated = {(name, label.kind) for name, labels in of_runs.items() for label in labels}
        _note(origins, folder, path, stated)
    for path in paths:
        names = LogNames(folder, sources, below=folder if settings.file else path.parent)
        unmatched, blank, stated = [], [], set()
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
                stated.add((fitting[0], row.label.kind))
            elif root.is_dir():
                unmatched.append(row)
        _note(origins, folder, path, stated)
        if unmatched:
            warnings.append(_name_no_log(path, unmatched))
        if blank:
            warnings.append(_state_nothing(path, blank))
    unstated += _add_folders(by_log, sources, settings, is_blank)
    if unstated:
        warnings.append(
            f"The paths of {len(unstated)} logs, such as {unstated[0]}, have a word such as "
            '"unknown" where a label should be. They get no label from it.'
        )
    labelled = {name: tuple(dict.fromkeys(labels)) for name, labels in by_log.items() if labels}
    warnings += _unknown_outcomes(labelled, settings) + _unjudged(labelled, settings)
    return Imported(labelled, tuple(warnings), origins)


def _note(
    origins: dict[tuple[str, str], str], folder: Path, path: Path, stated: set[tuple[str, str]]
) -> None:
    """Add a file as the origin of the kinds that it states of some logs."""
    name = readable(str(path.relative_to(folder) if path.is_relative_to(folder) else path))
    also = {key: either(origins[key], name) for key in origins.keys() & stated}
    origins |= dict.fromkeys(stated, name) | also


def _in_path(
    folder: Path, source: LogSource, settings: LabelSettings, logs: LogSettings
) -> Iterator[Label]:
    """The labels that a log's folder and the fields of the profile's pattern state."""
    fit = fit_pattern(logs.pattern, source.files[0]) if logs.pattern else None
    if source.format == MEDIA_FORMAT and logs.media:
        fit = fit_media(logs.media, source.files[0])
    stated = fit.groupdict() if fit else {}
    if settings.folder:
        stated[plain_word(settings.folder)] = place_of(folder, source).parent.name
    return _as_labels(source, stated.items(), settings)


def _add_folders(
    by_log: dict[str, list[Label]],
    sources: Sequence[LogSource],
    settings: LabelSettings,
    is_blank: Callable[[str, str], bool],
) -> list[str]:
    """Add the kinds that nothing else states, and return the logs whose folders state nothing."""
    of_folders = {source.name: list(_in_folders(source, settings)) for source in sources}
    _drop_folders_of_clips(of_folders, settings)
    unstated = _drop_blanks(of_folders, is_blank)
    for name, labels in of_folders.items():
        overruled = {label.kind for label in by_log[name]}
        by_log[name] += [label for label in labels if label.kind not in overruled]
    return unstated


def _in_folders(source: LogSource, settings: LabelSettings) -> Iterator[Label]:
    """The labels of `folders`. A log that lies higher up has none from the depths below it."""
    stated = zip(map(plain_word, settings.folders), source.name.split("/")[:-1], strict=False)
    return _as_labels(source, stated, settings)


def _as_labels(
    source: LogSource, stated: Iterable[tuple[str, str]], settings: LabelSettings
) -> Iterator[Label]:
    for kind, typed in stated:
        if kind in ("", LOG_FIELD, STREAM_FIELD):
            continue
        value = standard_value(kind, typed, settings)
        is_stated = not is_no_value(kind, value, settings)
        if kind == "split" and is_stated and not is_understood(kind, value, settings):
            raise LabelsError(f'{source.name}: "{typed}" in its path {not_understood(kind)}')
        yield Label(kind, value)


def _drop_folders_of_clips(by_log: dict[str, list[Label]], settings: LabelSettings) -> None:
    """A node's clips may be dropped anywhere. Their folder is a label only if it is a known one."""
    if not (clips := set(filter(CLIP_NAME.search, by_log))):
        return
    known = {(own.kind, own.value) for name in by_log.keys() - clips for own in by_log[name]}
    known.update((kind, word) for kind, words in settings.vocabulary.items() for word in words)
    known.update((kind, word) for kind, words in SPELLINGS.items() for word in words.values())
    for name in clips:
        by_log[name] = [label for label in by_log[name] if (label.kind, label.value) in known]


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


def _labels_files(
    folder: Path, sources: Sequence[LogSource], settings: LabelSettings, logs: LogSettings
) -> Iterator[Path]:
    """The file that the profile names, or those in the logs' folders from the root down."""
    if settings.file:
        path = folder / Path(settings.file).expanduser()
        if not path.is_file():
            raise LabelsError(f"{path}: no such file. Correct `file` under [labels].")
        yield _readable(path)
        return
    for parent in sorted(_folders_of_logs(folder, sources)):
        entries = (path for path in parent.iterdir() if LABELS_NAME.fullmatch(path.name))
        named = sorted(path for path in entries if path.is_file() and not is_run_table(path, logs))
        found = list(filter(_is_usual, named)) or list(filter(_is_meant_as_labels, named))
        if len(found) > 1:
            raise LabelsError(
                f"{parent}: holds both {found[0].name} and {found[1].name}. "
                "Keep one, or name it with `file` under [labels]."
            )
        yield from map(_readable, found)


def _unread_files(folder: Path, sources: Sequence[LogSource], read: list[Path]) -> Iterator[str]:
    """A sentence for each file that looks like a labels file, and is neither read nor a log."""
    used = {file.parts for source in sources for file in source.files}
    used |= {file.parts for file in read}
    with_logs = _folders_of_logs(folder, sources)
    for path in files_below(folder):
        if path.parts in used or not is_labels_file(path) or path.parent.match(DESCRIPTIONS):
            continue
        if rival := next((other for other in read if other.parent == path.parent), None):
            why = f"{rival.name} is. Move its rows into that file, or remove it."
        elif not has_labels_header(path):
            why = f"it is no table of labels. {SAVE_AGAIN}"
        elif path.parent not in with_logs:
            why = "no log lies below its folder. Move it, or name it with `file` under [labels]."
        else:
            why = "it is neither labels.csv nor the `file` under [labels]. Make it one of those."
        yield f"{path} is not read, because {why}"


def _folders_of_logs(folder: Path, sources: Sequence[LogSource]) -> set[Path]:
    one_per_folder = {source.files[0].parts[:-1]: source.files[0] for source in sources}
    parents = {parent for file in one_per_folder.values() for parent in file.parents}
    return {folder, *(parent for parent in parents if parent.is_relative_to(folder))}


def _is_usual(path: Path) -> bool:
    return path.stem.lower() == "labels" and path.suffix.lower() in SUFFIXES


def _is_meant_as_labels(path: Path) -> bool:
    """A `labels.txt` or `labels.json` may also be the list of a detector's classes."""
    suffix = path.suffix.lower()
    if suffix in (".ods", *OTHER_SPREADSHEETS):
        return True
    return suffix in (*SUFFIXES, *TEXT_SUFFIXES, *OTHER_TEXTS) and has_labels_header(path)


def _readable(path: Path) -> Path:
    if path.suffix.lower() in (*OTHER_SPREADSHEETS, *OTHER_TEXTS):
        raise LabelsError(f"{path}: labels are not read from {path.suffix} files. {SAVE_AGAIN}")
    return path

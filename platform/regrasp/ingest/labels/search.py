"""Which labels files are read. Any other file that looks like one is named, with the reason."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from regrasp.core.errors import LabelsError
from regrasp.ingest.reader import files_below
from regrasp.ingest.source import LogSource
from regrasp.ingest.tables.files import LABELS_NAME, SUFFIXES, has_labels_header, is_labels_file
from regrasp.profile.labels import LabelSettings

TEXT_SUFFIXES = (".txt", ".tab", ".dat", "")
OTHER_SPREADSHEETS = (".xls", ".xlsb", ".numbers")
OTHER_TEXTS = (".json", ".jsonl", ".ndjson", ".yaml", ".yml")
SAVE_AGAIN = "Save it as labels.csv, with the columns log, start, end, kind and value."


def labels_files(
    folder: Path, sources: Sequence[LogSource], settings: LabelSettings
) -> Iterator[Path]:
    """The file that the profile names, or those in the logs' folders from the root down."""
    if settings.file:
        path = folder / Path(settings.file).expanduser()
        if not path.is_file():
            raise LabelsError(f"{path}: no such file. Correct `file` under [labels].")
        yield _readable(path)
        return
    for parent in sorted(_folders_of_logs(folder, sources)):
        named = sorted(
            path for path in parent.iterdir() if LABELS_NAME.fullmatch(path.name) and path.is_file()
        )
        found = list(filter(_is_usual, named)) or list(filter(_is_meant_as_labels, named))
        if len(found) > 1:
            raise LabelsError(
                f"{parent}: holds both {found[0].name} and {found[1].name}. "
                "Keep one, or name it with `file` under [labels]."
            )
        yield from map(_readable, found)


def unread_files(folder: Path, sources: Sequence[LogSource], read: Sequence[Path]) -> Iterator[str]:
    """A sentence for each file that looks like a labels file, and is neither read nor a log."""
    used = {file.parts for source in sources for file in source.files}
    used |= {file.parts for file in read}
    with_logs = _folders_of_logs(folder, sources)
    for path in files_below(folder):
        if path.parts in used or not is_labels_file(path):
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

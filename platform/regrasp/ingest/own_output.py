"""What regrasp itself wrote into a folder of logs. None of it is a log.

`regrasp redact` lists its copies in a hidden note. All else is known by its own files.
"""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from regrasp.core.records import group_by
from regrasp.ingest.listing import head_of, magic_of
from regrasp.ingest.tables.files import is_labels_file
from regrasp.profile.schema import PROFILE_FILE
from regrasp.storage.home import KEY_FILE, LAKE_NOTE
from regrasp.storage.outages import suppress_damage
from regrasp.storage.pack import CONTENTS_FILE, MODEL_FOLDER
from regrasp.storage.places import is_remote
from regrasp.storage.stored import file_sha256

EXPORT_FILE, EXPORT_MARK = "croissant.json", b"Exported from the regrasp release"
RUNTIME_PACKAGE, MODEL_FILE = "regrasp_runtime", re.compile(r"model\.json|.*\.onnx")
HOME_FILES = {LAKE_NOTE, KEY_FILE}
HOME_FOLDERS = ("profiles", "record", "tombstones", "dagster", "mlflow", "running")
PACK_MARK = re.compile(rb'{"format": \d+, "content": {"release": ')
LAKE_FILE = re.compile(r"[0-9a-f]{24}-[0-9a-f]{24}\.parquet")
MARKER_SUFFIXES = (".toml", ".json", ".key", ".onnx", ".py", ".parquet")
"""Only such files show that their folder is regrasp's."""
REVIEW_SHEET_START = re.compile(rb"(?s)\W*(log\W|.{0,3}$)")
REVIEW_SHEET = re.compile(rb"(?s)\W*log\W+start_s\W+end_s\W+kind\W+value\W.*reviewer")
MOST_NAMED = 5

NOTE_FILE = ".regrasp-redacted"


@dataclass(frozen=True)
class OwnOutput:
    """A file or a folder, by its path below the folder of logs."""

    name: str
    kind: str
    files: int


Owners = dict[Path, tuple[Path, str]]
"""For a file or a folder that regrasp wrote, the whole that it is part of, and what that is."""


def without_own_output(root: Path, files: list[Path]) -> tuple[list[Path], list[OwnOutput]]:
    """The files that regrasp did not write, and what the others are."""
    files, folders = without_own_folders(root, files)
    owners: Owners = {file: (file.parent, "masked copies") for file in masked_copies(files)}
    owners |= {file: (file, "a review sheet") for file in files if _is_review_sheet(file)}
    files, others = _without(root, files, owners)
    return files, [*folders, *others]


def without_own_folders(root: Path, files: list[Path]) -> tuple[list[Path], list[OwnOutput]]:
    """As `without_own_output`, for only exports, packs, exported models, homes and lakes.

    An export that is the root itself was asked for, and is read.
    """
    return _without(root, files, dict(own_folders(root, files)))


def passed_over_notice(own: Sequence[OwnOutput]) -> list[str]:
    """A warning that says what was passed over, if anything was."""
    if not own:
        return []
    named = [f"{output.name} ({output.kind})" for output in own[:MOST_NAMED]]
    more = f" and {len(own) - MOST_NAMED:,} more" if own[MOST_NAMED:] else ""
    return [
        f"Files among the logs that regrasp wrote itself are not read "
        f"({sum(output.files for output in own):,}): {', '.join(named)}{more}. "
        "To read an export, give its own folder."
    ]


def marker_key(name: str) -> str | None:
    """For a file that `own_folders` may need to see, a key that it shares with those like it."""
    folder, _, last = name.rpartition("/")
    if LAKE_FILE.fullmatch(last) or folder.rpartition("/")[2] == RUNTIME_PACKAGE:
        return folder + "/" if last.endswith(MARKER_SUFFIXES) else None
    is_marker = last in (EXPORT_FILE, CONTENTS_FILE, PROFILE_FILE, *HOME_FILES)
    return name if is_marker or MODEL_FILE.fullmatch(last) else None


def own_folders(root: Path, files: Sequence[Path]) -> Iterator[tuple[Path, tuple[Path, str]]]:
    """The items of `Owners` for exports, packs, exported models, homes and lakes."""
    files = [file for file in files if file.name.endswith(MARKER_SUFFIXES)]
    profiles = (file for file in files if file.name == PROFILE_FILE)
    with_profiles = {file.parents[2] for file in profiles if file.parent.parent.name == "profiles"}
    with_runtime = {file.parent.parent for file in files if file.parent.name == RUNTIME_PACKAGE}
    for file in files:
        folder = file.parent
        if file.name == EXPORT_FILE and folder != root and EXPORT_MARK in head_of(file):
            yield folder, (folder, "an export")
        elif file.name == CONTENTS_FILE and PACK_MARK.match(head_of(file)):
            for part in ("profiles", "record", MODEL_FOLDER) if folder == root else ("",):
                yield folder / part, (folder, "a pack, for `regrasp unpack`")
        elif file.name in HOME_FILES and folder in with_profiles:
            for part in (file.name, *HOME_FOLDERS):
                yield folder / part, (folder, "a home")
        elif folder in with_runtime and MODEL_FILE.fullmatch(file.name):
            for part in (file.name, RUNTIME_PACKAGE):
                yield folder / part, (folder, "an exported model")
        elif folder.parent.name == "lake" and LAKE_FILE.fullmatch(file.name):
            yield folder.parent, (folder.parent, "a lake")


def _without(root: Path, files: list[Path], owners: Owners) -> tuple[list[Path], list[OwnOutput]]:
    """The outermost owner counts, so a lake in a home is part of the home."""
    if not owners:
        return list(files), []
    kept, counts = [], Counter[tuple[Path, str]]()
    by_parts, root_depth = {path.parts: owner for path, owner in owners.items()}, len(root.parts)
    for file in files:
        ancestry = (file.parts[:depth] for depth in range(root_depth + 1, len(file.parts) + 1))
        if owner := next(filter(None, map(by_parts.get, ancestry)), None):
            counts[owner] += 1
        else:
            kept.append(file)
    return kept, [
        OwnOutput(whole.relative_to(root).as_posix(), kind, count)
        for (whole, kind), count in counts.items()
    ]


def _is_review_sheet(file: Path) -> bool:
    """Known by its header and its row for the reviewer, in whichever CSV dialect it was saved."""
    if file.suffix.lower() != ".csv":
        return False
    may_be = REVIEW_SHEET_START.match(magic_of(file).replace(b"\0", b""))
    is_sheet = may_be and REVIEW_SHEET.match(head_of(file).replace(b"\0", b""))
    return bool(is_sheet) and not is_labels_file(file)


class Written(NamedTuple):
    """A copy as it was written. One that differs has been edited or replaced by someone since."""

    name: str
    size: int
    sha256: str

    @classmethod
    def of(cls, name: str, content: Path) -> "Written":
        return cls(name, content.stat().st_size, file_sha256(content))


def note_copy(copy: Path, content: Path) -> None:
    """Note that `content` is about to become `copy`. A line is added, so a crash loses no other."""
    with copy.with_name(NOTE_FILE).open("a", encoding="ascii") as note:
        note.write("\n" + json.dumps(Written.of(copy.name, content)))


def copies_in(folder: Path) -> set[Written]:
    """All that was ever written into a folder. What cannot be read counts as someone else's."""
    copies = set()
    with suppress_damage(OSError):
        for line in (folder / NOTE_FILE).read_bytes().splitlines():
            with suppress(ValueError, TypeError):
                copies.add(Written(*json.loads(line)))
    return copies


def masked_copies(files: Iterable[Path]) -> Iterator[Path]:
    """Those of the files that were written as copies, by name and size, so that none is read."""
    for siblings in group_by(files, lambda file: file.parts[:-1]).values():
        folder = siblings[0].parent
        sizes = defaultdict(set)
        for copy in () if is_remote(folder) else copies_in(folder):
            sizes[copy.name].add(copy.size)
        for file in siblings if sizes else ():
            if file.name in sizes and file.stat().st_size in sizes[file.name]:
                yield file

"""Several homes on one lake, such as the live home and a restored copy of it.

Each home lists in the lake the files that it needs, and none deletes what another has listed. The
Delta tables follow one home alone: the first that came, for as long as it may still exist.
"""

import socket
import time
import uuid
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from regrasp.storage import stored
from regrasp.storage.files import NAME_DIGITS, OF_ONE_LOG
from regrasp.storage.home import ProfileFolder
from regrasp.storage.places import is_remote, names_in, refresh
from regrasp.storage.stored import load_intact
from regrasp.storage.tables import TABLE_NAME

FOLDER, NOTE = ".homes", "claim.json"
UNKNOWN = "unknown"
"""Claims what the lake held before any claim, as far as it may be another home's."""


@dataclass(frozen=True)
class Note:
    """What a home remembers of its claim. A copy has the same note, but in another inode."""

    name: str
    inode: int
    generation: int = 0


@dataclass(frozen=True)
class LakeClaim:
    """One home's files in a profile's lake, each as `table/name`."""

    name: str
    generation: int
    host: str
    state: str
    """The folder that holds the home's note."""
    lake: str
    is_behind: bool
    """Whether the Delta tables were another's when this home came."""
    since_ns: int
    files: frozenset[str]

    @property
    def home(self) -> str:
        if self.name == UNKNOWN:
            return "another home"
        return f"the home {Path(self.state).parents[2]} on {self.host}"


def is_shared(folder: ProfileFolder) -> bool:
    """Whether a copy of the home would use the very same files."""
    lake, home = folder.lake, folder.home
    if is_remote(lake) or (lake / FOLDER).exists():
        return True
    return home.lakes != home.path / "profiles" or not lake.resolve().is_relative_to(home.path)


def has_a_keeper(folder: ProfileFolder) -> bool:
    """Whether the Delta tables follow another home. Asking claims nothing."""
    return is_shared(folder) and Claims(folder).keeper is not None


def table_names(folder: ProfileFolder) -> list[str]:
    refresh(folder.lake)
    return [name for name in names_in(folder.lake) if TABLE_NAME.fullmatch(name)]


def stored_files(folder: ProfileFolder) -> set[str]:
    """Every data file of a lake, current or not and whoever wrote it, as `table/name`."""
    return {
        f"{table}/{name}"
        for table in table_names(folder)
        for name in names_in(folder.lake / table)
        if name.endswith(".parquet") and not name.startswith(".")
    }


def data_files(folder: ProfileFolder, log_id: str = "") -> list[Path]:
    """The files that hold one log each, current or not: those of all logs, or of one."""
    start = log_id[:NAME_DIGITS]
    names = ((key, key.partition("/")[2]) for key in sorted(stored_files(folder)))
    return [
        folder.lake / key
        for key, name in names
        if OF_ONE_LOG.fullmatch(name) and name.startswith(start)
    ]


def key_of(path: Path) -> str:
    return f"{path.parent.name}/{path.name}"


class Claims:
    """The claims on a profile's lake, as they are now. Change them under the profile's lock."""

    def __init__(self, folder: ProfileFolder) -> None:
        self._folder = folder
        refresh(folder.lake)
        paths = (folder.lake / FOLDER).glob("*.json")
        found = {path.stem: load_intact(path, LakeClaim) for path in paths}
        note = _note_in(folder.state)
        claim = found.get(note.name) if note else None
        # A claim that is ahead of the note was made by a later state of this home.
        is_own = note and claim and claim.generation <= note.generation
        self.own = found.pop(claim.name) if claim and is_own else None
        self.others = sorted(found.values(), key=_rank)

    def path_of(self, claim: LakeClaim) -> Path:
        return self._folder.lake / FOLDER / f"{claim.name}.json"

    @cached_property
    def rivals(self) -> list[LakeClaim]:
        """The claims of the other homes that may still be at work."""
        return [claim for claim in self.others if self._may_exist(claim)]

    @property
    def keeper(self) -> LakeClaim | None:
        """The other home that the Delta tables follow, if they do not follow this one."""
        ahead = (rival for rival in self.rivals if not self.own or _rank(rival) < _rank(self.own))
        return next(ahead, None)

    @property
    def is_alone(self) -> bool:
        """Whether all that nobody has claimed is this home's."""
        return self.own is not None and not self.rivals

    def may_need(self, path: Path) -> bool:
        """Whether another home has claimed a file, or may be writing it and about to."""
        key = key_of(path)
        if any(key in claim.files for claim in self.others):
            return True
        return not (self.is_alone or (self.own and key in self.own.files))

    def way_out(self, claim: LakeClaim) -> str:
        return f"If that home is gone for good, delete {self.path_of(claim)}."

    def join(self, needed: Collection[Path]) -> None:
        """Make this home's first claim."""
        from regrasp.storage.delta import DeltaFolder

        lake, files = self._folder.lake, frozenset(map(key_of, needed))
        present = frozenset(map(key_of, data_files(self._folder)))
        tables = {key.partition("/")[0] for key in present}
        listed = {
            f"{table}/{name}"
            for table in tables
            for name in filter(OF_ONE_LOG.fullmatch, DeltaFolder(lake / table).files())
        }
        is_behind = not listed <= files
        unknown = frozenset(stored_files(self._folder)) if is_behind else present - files
        if unknown and not self.others:
            self.others = [LakeClaim(UNKNOWN, 0, "", "", _address(lake), True, 0, unknown)]
            stored.save(self.path_of(self.others[0]), self.others[0])
        # The clocks of two machines differ, so the order of arrival is not left to them.
        since_ns = max([time.time_ns(), *(claim.since_ns + 1 for claim in self.others)])
        self._save(LakeClaim(uuid.uuid4().hex, 0, "", "", "", is_behind, since_ns, files))

    def add(self, keys: Iterable[str]) -> None:
        if self.own:
            self._keep(self.own, self.own.files.union(keys))

    def shrink_to(self, paths: Iterable[Path]) -> None:
        if self.own:
            self._keep(self.own, frozenset(map(key_of, paths)))

    def _keep(self, own: LakeClaim, files: frozenset[str]) -> None:
        if (files, str(self._folder.state)) != (own.files, own.state):
            self._save(replace(own, files=files))

    def _save(self, claim: LakeClaim) -> None:
        """The note comes first, so that after a crash the claim is not ahead of it."""
        state = self._folder.state
        state.mkdir(parents=True, exist_ok=True)
        self.own = replace(
            claim,
            generation=claim.generation + 1,
            host=socket.gethostname(),
            state=str(state),
            lake=_address(self._folder.lake),
        )
        stored.save(state / NOTE, Note(claim.name, state.stat().st_ino, self.own.generation))
        stored.save(self.path_of(claim), self.own)

    def _may_exist(self, claim: LakeClaim) -> bool:
        """Of a home on another machine nobody here can tell."""
        if claim.lake != _address(self._folder.lake):
            return False
        if claim.name == UNKNOWN:
            return not self.own or self.own.is_behind
        if claim.host != socket.gethostname():
            return True
        try:
            note = _note_in(Path(claim.state))
        except PermissionError:
            return True
        return note is not None and note.name == claim.name and note.generation >= claim.generation


def _note_in(state: Path) -> Note | None:
    note = load_intact(state / NOTE, Note) if (state / NOTE).exists() else None
    return note if note and note.inode == state.stat().st_ino else None


def _rank(claim: LakeClaim) -> tuple[bool, int]:
    return claim.is_behind, claim.since_ns


def _address(lake: Path) -> str:
    return str(lake if is_remote(lake) else lake.resolve())

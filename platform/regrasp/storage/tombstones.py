"""What stays of an erased log: its hash, so that it is not taken in again, and what it touched."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from regrasp.core.errors import RegraspError
from regrasp.storage import stored
from regrasp.storage.home import Home, ProfileFolder
from regrasp.storage.stored import DamagedError, load_intact

FOLDER, BANS, NOTICES = "tombstones", "bans", "erased"
NOTICE_DIGITS = 16


@dataclass(frozen=True)
class Traces:
    """How the home refers to a log. An erasure needs these until it has finished."""

    names: tuple[str, ...]
    raw_files: tuple[str, ...]
    profiles: tuple[str, ...]
    groups: tuple[str, ...]
    """Those that have no other log. A group may be named after a person."""


@dataclass(frozen=True)
class Tombstone:
    """An erasure, with the releases that held episodes of the log and the models made from them."""

    log_id: str
    at: datetime
    by: str
    reason: str
    releases: tuple[str, ...]
    models: tuple[str, ...]
    unfinished: Traces | None = None

    def __str__(self) -> str:
        return f"Log {self.log_id[:12]} was erased on {self.at:%Y-%m-%d}: {self.reason}"


def tombstones(home: Home) -> dict[str, Tombstone]:
    """Every erasure in a home, by `log_id`."""
    paths = sorted((home.path / FOLDER).glob("*.json"))
    return {path.stem: load_intact(path, Tombstone) for path in paths}


def erasures_affecting(home: Home, pin: str) -> list[Tombstone]:
    """The erasures that took episodes from a release, and so affect every model trained on it."""
    return [erasure for erasure in tombstones(home).values() if pin in erasure.releases]


def save_tombstone(home: Home, tombstone: Tombstone) -> None:
    stored.save(home.path / FOLDER / f"{tombstone.log_id}.json", tombstone)


def post_notice(folder: ProfileFolder, tombstone: Tombstone) -> None:
    """Leave word beside the lake, for readers that have a release open and know no home."""
    stored.save(_notice_path(folder.lake, tombstone.log_id), str(tombstone))


def loss_of(data_file: Path) -> RegraspError:
    """Why a data file cannot be read. After an erasure, a backup must not bring it back."""
    notice = _notice_path(data_file.parent.parent, data_file.name)
    if not notice.exists():
        return DamagedError(data_file)
    return erased_while_open([load_intact(notice, str)])


def erased_while_open(erasures: Iterable[object]) -> RegraspError:
    return RegraspError(
        "\n".join(["Some of this release was erased after it was opened.", *map(str, erasures)])
        + "\nOpen a later release, or this one again with without_erased=True."
    )


def _notice_path(lake: Path, log_id: str) -> Path:
    return lake.with_name(NOTICES) / f"{log_id[:NOTICE_DIGITS]}.json"

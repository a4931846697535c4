"""What stays of an erased log: its hash, so that it is not taken in again, and what it touched."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from regrasp import stored
from regrasp.errors import RegraspError
from regrasp.home import Home, ProfileFolder
from regrasp.lake.damage import DamagedError, load_intact
from regrasp.quality.signature import Signature

FOLDER, BANS, NOTICES = "tombstones", "bans", "erased"
NOTICE_DIGITS = 16
HOLDS_ERASED = "It holds a recording that was erased"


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


@dataclass(frozen=True)
class Ban:
    """The hashes by which an erased recording is known in another file, or in some of its own."""

    at: datetime
    signature: Signature | None = None
    file_hashes: tuple[str, ...] = ()
    copies: tuple[str, ...] = ()
    """The logs that are erased with it. Their signatures may be gone before they are."""

    @property
    def refusal(self) -> str:
        return f"{HOLDS_ERASED} on {self.at:%Y-%m-%d}. Take it out of the source."


def tombstones(home: Home) -> dict[str, Tombstone]:
    """Every erasure in a home, by `log_id`."""
    paths = sorted((home.path / FOLDER).glob("*.json"))
    return {path.stem: load_intact(path, Tombstone) for path in paths}


def erasures_affecting(home: Home, pin: str) -> list[Tombstone]:
    """The erasures that took episodes from a release, and so affect every model trained on it."""
    return [each for each in tombstones(home).values() if pin in each.releases]


def save_tombstone(home: Home, tombstone: Tombstone) -> None:
    stored.save(home.path / FOLDER / f"{tombstone.log_id}.json", tombstone)


def save_ban(home: Home, log_id: str, ban: Ban) -> None:
    stored.save(home.path / FOLDER / BANS / f"{log_id}.json", ban)


def bans(home: Home) -> dict[str, Ban]:
    """How to know each erased log again, by `log_id`."""
    paths = sorted((home.path / FOLDER / BANS).glob("*.json"))
    return {path.stem: load_intact(path, Ban) for path in paths}


def erased_signatures(home: Home) -> dict[str, Signature]:
    """Of the erased logs that left one, by `log_id`."""
    return {log_id: ban.signature for log_id, ban in bans(home).items() if ban.signature}


def refusals_by_hash(home: Home) -> dict[str, str]:
    """Why a log is not taken in, by the hash of an erased log, a copy or one of its files."""
    banned = {
        each: ban.refusal
        for log_id, ban in bans(home).items()
        for each in (log_id, *ban.copies, *ban.file_hashes)
    }
    return banned | {key: Ban(each.at).refusal for key, each in tombstones(home).items()}


def refuse_erased(signature: Signature, banned: Iterable[Ban]) -> None:
    """Refuse a log that holds an erased recording, or a part of one."""
    for ban in banned:
        if ban.signature and ban.signature.is_twin_of(signature):
            raise RegraspError(ban.refusal)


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

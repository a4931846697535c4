"""The hashes by which an erased recording is refused when it comes back in another file."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime

from regrasp.core.errors import RegraspError
from regrasp.ingest.copies.signature import Signature
from regrasp.storage import stored
from regrasp.storage.home import Home
from regrasp.storage.stored import load_intact
from regrasp.storage.tombstones import BANS, FOLDER, tombstones

HOLDS_ERASED = "It holds a recording that was erased"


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
        sha256: ban.refusal
        for log_id, ban in bans(home).items()
        for sha256 in (log_id, *ban.copies, *ban.file_hashes)
    }
    return banned | {log_id: Ban(erased.at).refusal for log_id, erased in tombstones(home).items()}


def refuse_erased(signature: Signature, banned: Iterable[Ban]) -> None:
    """Refuse a log that holds an erased recording, or a part of one."""
    for ban in banned:
        if ban.signature and ban.signature.is_twin_of(signature):
            raise RegraspError(ban.refusal)

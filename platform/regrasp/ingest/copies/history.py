"""The signature of every log that a profile ever held, so that a later copy of one is known."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from regrasp.ingest.copies.signature import Signature, signature_of
from regrasp.storage.damage import load_shared, save_shared
from regrasp.storage.home import ProfileFolder
from regrasp.storage.ledger import Ledger
from regrasp.storage.release import Release, all_releases
from regrasp.storage.samples import read_log


def load_signatures(folder: ProfileFolder) -> dict[str, Signature]:
    path = _path(folder)
    return dict(load_shared(path, dict[str, Signature])) if path.exists() else {}


def save_signatures(folder: ProfileFolder, signatures: Mapping[str, Signature]) -> None:
    if signatures != load_signatures(folder) or not _path(folder).exists():
        save_shared(_path(folder), dict(signatures))


def has_signatures(folder: ProfileFolder) -> bool:
    return _path(folder).exists()


def all_signatures(folder: ProfileFolder, known: Mapping[str, Signature]) -> dict[str, Signature]:
    """Those known, and those of the folder's other logs, whether or not they were released."""
    signatures = signatures_in(all_releases(folder), load_signatures(folder) | dict(known))
    for log_id, receipt in Ledger(folder).receipts("ingest").items():
        if log_id not in signatures and not receipt.error:
            signatures[log_id] = signature_of(read_log(folder.lake, receipt.files, "", ""))
    return signatures


def signatures_in(
    releases: Iterable[Release], known: Mapping[str, Signature]
) -> dict[str, Signature]:
    """Those known, and those of the releases' other logs, worked out from their stored samples."""
    signatures = dict(known)
    for release in releases:
        for log_id in release.files.keys() - signatures.keys():
            signatures[log_id] = signature_of(release.log(log_id))
    return signatures


def signatures_of(releases: Iterable[Release]) -> dict[str, Signature]:
    """Those of the releases' logs, whichever profiles they came from."""
    signatures: dict[str, Signature] = {}
    for release in releases:
        owners = {files[0].owner or release.folder.name for files in release.files.values()}
        for owner in owners:
            known = load_signatures(release.folder.home.folder(owner))
            signatures |= {log_id: known[log_id] for log_id in known.keys() & release.files.keys()}
        signatures = signatures_in([release], signatures)
    return signatures


def _path(folder: ProfileFolder) -> Path:
    return folder.state / "signatures.json"

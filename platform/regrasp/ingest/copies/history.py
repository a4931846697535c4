"""The signature of every log that a profile ever held, so that a later copy of one is known."""

from collections.abc import Iterable, Mapping
from contextlib import suppress

from regrasp.engine.data import Records
from regrasp.engine.results import Results
from regrasp.ingest.copies.signature import Signature, signature_of
from regrasp.storage.home import ProfileFolder
from regrasp.storage.release import Release, all_releases
from regrasp.storage.samples import read_log
from regrasp.storage.stored import DamagedError
from regrasp.storage.tables import SAMPLES

SIGNATURES = Records("signatures", Signature, lasting=True)
RELEASED_SIGNATURES = Records("released_signatures", Signature, lasting=True)
"""Of the logs that format 1 released, and that left the source before they were given one."""


def by_log(*tables: Mapping[str, list[Signature]]) -> dict[str, Signature]:
    return {log_id: signature for table in tables for log_id, [signature] in table.items()}


def stored_signatures(results: Results) -> dict[str, Signature]:
    return by_log(results.records(RELEASED_SIGNATURES), results.records(SIGNATURES))


def all_signatures(folder: ProfileFolder, known: Mapping[str, Signature]) -> dict[str, Signature]:
    """Those known, and those of the folder's other logs, whether or not they were released."""
    results = Results(folder)
    signatures = signatures_in(all_releases(folder), stored_signatures(results) | dict(known))
    for log_id, *_ in results.ledger.file_rows(SAMPLES.name):
        if log_id not in signatures:
            with suppress(DamagedError):
                log = read_log(folder.lake, results.ledger.files(log_id), "", "")
                signatures[log_id] = signature_of(log)
    return signatures


def signatures_in(
    releases: Iterable[Release], known: Mapping[str, Signature]
) -> dict[str, Signature]:
    """Those known, and those of the releases' other logs, worked out from their stored samples.

    A log whose samples are lost has none. `verify` names it.
    """
    signatures = dict(known)
    for release in releases:
        for log_id in release.files.keys() - signatures.keys():
            with suppress(DamagedError):
                signatures[log_id] = signature_of(release.log(log_id))
    return signatures


def signatures_of(releases: Iterable[Release]) -> dict[str, Signature]:
    """Those of the releases' logs, whichever profiles they came from."""
    signatures: dict[str, Signature] = {}
    for release in releases:
        owners = {files[0].owner or release.folder.name for files in release.files.values()}
        for owner in owners:
            known = stored_signatures(Results(release.folder.home.folder(owner)))
            signatures |= {log_id: known[log_id] for log_id in known.keys() & release.files.keys()}
        signatures = signatures_in([release], signatures)
    return signatures

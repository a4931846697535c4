"""Recompute every hash from a model's weights, through its release, to the raw logs."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from regrasp.audit.published_head import sealing_entry, verify_head
from regrasp.audit.raw_logs import verify_in_folders, verify_in_place
from regrasp.audit.verification import Problem, ProblemState, Verification, compare_hashes
from regrasp.audit.verify_release import verify_data, verify_parts
from regrasp.audit.verify_tables import verify_tables
from regrasp.core.errors import RegraspError, UsageError
from regrasp.ingest.source import LogSource
from regrasp.registry.lookup import find_model, open_registry, trained_folder
from regrasp.registry.mirror import mirror_mismatches
from regrasp.registry.provenance import Registered
from regrasp.storage import record
from regrasp.storage.files import DataFile
from regrasp.storage.home import Home, ProfileFolder
from regrasp.storage.ledger import Ledger
from regrasp.storage.release import Release, find_release, locate, manifest_path
from regrasp.storage.stored import DamagedError, content_key
from regrasp.storage.tombstones import tombstones

MIRRORED = ALIAS, TAG = "MLflow alias", "MLflow tag"


def verify(
    home: Home,
    subject: str,
    moved: Mapping[str, LogSource] | None = None,
    logs: Sequence[Path] = (),
    head: str | None = None,
) -> Verification:
    """Check a model, `name/N`, or a release, `name@N`. Damage is an answer here, not an error.

    Raw logs are looked for below `logs`. Without that, one that is gone from its place is looked
    for in `moved`, by its id. `head` is one that was published.
    """
    result = Verification(subject)
    try:
        _verify_record(home, result)
        pin, digest = subject, None
        if "/" in subject:
            model = find_model(home, subject)
            result.subject, pin, digest = model.reference, model.release, model.digest
            _verify_model(home.folder(model.name), model, result)
        if release := _verify_manifest(home, pin, digest, result):
            result.subject = result.subject if digest else release.pin
            verify_data(release.folder, _released_and_current(release), result)
            if logs:
                verify_in_folders(release, logs, result)
            else:
                verify_in_place(release, moved or {}, result)
            verify_tables(release, result)
        _verify_erasures(home, result)
        result.head = record.head(home)
        if head:
            entries = record.entries(home)
            hashes = {entry.number: record.head_at(home, entry).sha256 for entry in entries}
            sealed = sealing_entry(entries, result.subject, release.digest if release else None)
            verify_head(head, hashes, sealed, result)
    except DamagedError as error:
        if all(problem.path != str(error.path) for problem in result.problems):
            result.compare("file", error.path, None)
    result.ok = not result.problems
    return result


def _verify_record(home: Home, result: Verification) -> None:
    result.checked["record entry"] = len(record.entries(home))
    for path, fault in record.breaks(home):
        state: ProblemState = "altered" if path.exists() else "missing"
        result.problems.append(Problem("record entry", str(path), state, f"It {fault}."))


def _verify_erasures(home: Home, result: Verification) -> None:
    erased = tombstones(home)
    for log_id, stored in erased.items():
        if stored.unfinished:
            advice = f"An erasure was interrupted. Finish it: regrasp erase {log_id}"
            result.add("tombstone", Problem("tombstone", log_id, "unfinished", advice))
    for entry in record.entries(home, "erasure"):
        tombstone = erased.get(entry.subject)
        found = content_key(replace(tombstone, unfinished=None)) if tombstone else None
        expected = entry.details.get("tombstone")
        result.add("tombstone", compare_hashes("tombstone", entry.subject, found, expected))


def _verify_model(folder: ProfileFolder, registered: Registered, result: Verification) -> None:
    """Check the registry's files against the hashes in the record."""
    reference = registered.reference
    if (sealed := _sealed(folder.home, "model", reference).get("files")) is None:
        message = "MLflow has it, but the record holds no intact entry of its registration."
        result.add("model entry", Problem("model entry", reference, "altered", message))
        return
    try:
        _verify_mirror(folder, result)
        found = open_registry(folder.home).file_hashes(registered)
    except RegraspError as error:
        result.add("model file", Problem("model file", reference, "missing", str(error)))
        return
    trained = trained_folder(folder, registered.training_key) / "model"
    for name in sorted({*sealed, *found}):
        path, sha256 = f"runs:/{registered.run_id}/{name}", sealed.get(name)
        result.add("model file", compare_hashes("model file", path, found.get(name), sha256))
        # Training leaves a copy of the weights in the home.
        if (copy := trained / Path(name).name).exists():
            result.compare("model file", copy, sha256)


def _verify_mirror(folder: ProfileFolder, result: Verification) -> None:
    """Check MLflow's aliases and tags, which those who load a model through MLflow rely on."""
    for wrong in mirror_mismatches(folder, open_registry(folder.home).listing(folder.name)):
        if wrong.misleads:
            is_alias = wrong.version is None
            what, where = (ALIAS, f"@{wrong.key}") if is_alias else (TAG, f"/{wrong.version}")
            message = (
                f"MLflow has {wrong.key} = {wrong.found or 'nothing'}, and the record "
                f"{wrong.expected or 'nothing'}. The next `run`, `train` or `approve` sets it "
                "right."
            )
            result.add(what, Problem(what, folder.name + where, "altered", message))


def _verify_manifest(
    home: Home, pin: str, digest: str | None, result: Verification
) -> Release | None:
    """The release, unless its manifest or parts cannot be trusted to list its files."""
    try:
        folder, version = locate(home, pin)
    except UsageError:
        if not _sealed(home, "release", pin):
            raise
        result.add("manifest", compare_hashes("manifest", pin, None, None))
        return None
    pin = f"{folder.name}@{version}"
    sealed = _sealed(home, "release", pin).get("manifest")
    if not result.compare("manifest", manifest_path(folder, version), sealed):
        return None
    release = find_release(home, pin)
    return release if verify_parts(release, digest or release.digest, result) else None


def _released_and_current(release: Release) -> list[DataFile]:
    """The release's files, and those that the lake now holds of the same logs."""
    ledger = Ledger(release.folder)
    current = [file for log_id in release.files for file in ledger.files(log_id)]
    return list(dict.fromkeys([*release.all_files, *current]))


def _sealed(home: Home, kind: str, subject: str) -> dict[str, Any]:
    entries = record.entries(home, kind, subject)
    return entries[-1].details if entries else {}

"""Recompute every hash from a model's weights, through its release, to the raw logs."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

from regrasp.audit.verification import (
    Problem,
    ProblemState,
    Verification,
    compare_file,
    compare_hashes,
)
from regrasp.audit.verify_tables import REBUILT, verify_tables
from regrasp.core.errors import RegraspError, UsageError
from regrasp.core.progress import track
from regrasp.ingest.formats import FORMATS
from regrasp.ingest.reader import identify
from regrasp.ingest.source import LogSource, hash_files
from regrasp.registry.lookup import find_model, open_registry, trained_folder
from regrasp.registry.mirror import mirror_mismatches
from regrasp.registry.provenance import Registered
from regrasp.storage import record
from regrasp.storage.files import DataFile, RowHash, open_parquet
from regrasp.storage.home import Home, ProfileFolder
from regrasp.storage.ledger import Ledger
from regrasp.storage.manifest import release_digest, stored_hashes
from regrasp.storage.outages import watching_the_store
from regrasp.storage.places import place
from regrasp.storage.release import Release, find_release, locate, manifest_path
from regrasp.storage.stored import DamagedError, content_key
from regrasp.storage.tombstones import tombstones

HASHING_THREADS = 4
MIRRORED = ALIAS, TAG = "MLflow alias", "MLflow tag"


def verify(home: Home, subject: str, moved: Mapping[str, LogSource] | None = None) -> Verification:
    """Check a model, `name/N`, or a release, `name@N`. Damage is an answer here, not an error.

    A raw log that is gone from its place is looked for in `moved`, by its id.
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
            _verify_files(release, moved or {}, result)
            verify_tables(release, result)
        _verify_erasures(home, result)
    except DamagedError as error:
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
    result.erased = sorted(release.manifest.erased)
    intact = [result.compare("manifest part", *part) for part in release.part_files.items()]
    if not all(intact):
        return None
    recomputed = release_digest(stored_hashes(release.manifest, release.part).values())
    result.add("digest", compare_hashes("digest", pin, recomputed, digest or release.digest))
    return release


def _verify_files(release: Release, moved: Mapping[str, LogSource], result: Verification) -> None:
    """The release's files, those that the lake now holds of the same logs, and the raw logs."""
    ledger, logs = Ledger(release.folder), release.part("logs").to_pylist()
    current = [file for log_id in release.files for file in ledger.files(log_id)]
    files = list(dict.fromkeys(chain(*release.files.values(), current)))
    with ThreadPoolExecutor(HASHING_THREADS) as pool:
        checks = pool.map(partial(_check_data, release.folder), files)
        for what, problem in track(checks, "Hashing tables and media", len(files)):
            result.add(what, problem)
        raw_checks = pool.map(partial(_check_raw, moved), logs)
        for problem in track(raw_checks, "Hashing raw logs", len(logs)):
            result.add("raw log", problem)


def _sealed(home: Home, kind: str, subject: str) -> dict[str, Any]:
    entries = record.entries(home, kind, subject)
    return entries[-1].details if entries else {}


def _check_data(folder: ProfileFolder, file: DataFile) -> tuple[str, Problem | None]:
    """The kind of file, and what is wrong with its bytes or its rows."""
    what, path = "media file" if file.table == "media" else "table file", file.path(folder.lake)
    if problem := compare_file(what, path, file.sha256):
        is_gone = problem.state == "missing"
        return what, replace(problem, message=f"It is gone. {REBUILT}") if is_gone else problem
    rows = RowHash(file.table)
    with open_parquet(path) as parquet:
        for group in range(parquet.num_row_groups):
            rows.update(parquet.read_row_group(group, use_threads=False))
    return what, compare_hashes(what, str(path), rows.hexdigest(), file.row_hash)


def _check_raw(moved: Mapping[str, LogSource], log: dict[str, Any]) -> Problem | None:
    files = tuple(map(place, log["raw_files"]))
    source = LogSource(log["log"], log["format"], files, log["raw_part"])
    if not all(file.exists() for file in files):
        source = moved.get(log["log_id"], source)
    if gone := [file for file in source.files if not file.exists()]:
        message = f"{log['log']} was moved or deleted, so its hash cannot be recomputed."
        return Problem("raw log", str(gone[0]), "absent", message)
    where = ", ".join(map(str, source.files))
    is_installed = source.format in FORMATS.extensions()
    try:
        with watching_the_store():
            found = identify(source) if is_installed else hash_files(source)
    except OSError as error:
        return Problem("raw log", where, "absent", f"It cannot be opened: {error.strerror}.")
    except RegraspError as error:
        return Problem("raw log", where, "altered", f"It can no longer be read: {error}")
    if not is_installed and found != log["log_id"]:
        message = (
            f'It has changed, or its format "{source.format}" hashes it in its own way. Install '
            "that plug-in again to tell which."
        )
        return Problem("raw log", where, "altered", message)
    return compare_hashes("raw log", where, found, log["log_id"])

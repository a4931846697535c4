"""Recompute every hash from a model's weights, through its release, to the raw logs."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, Literal, TypeVar

from regrasp.core.errors import RegraspError, UsageError
from regrasp.core.progress import track
from regrasp.ingest.formats import FORMATS
from regrasp.ingest.reader import identify
from regrasp.ingest.source import LogSource, hash_files
from regrasp.registry.lookup import find_model, open_registry, trained_folder
from regrasp.registry.mirror import mirror_mismatches
from regrasp.storage import record
from regrasp.storage.damage import DamagedError
from regrasp.storage.digest import RowHash
from regrasp.storage.files import DataFile, open_parquet
from regrasp.storage.home import Home, ProfileFolder
from regrasp.storage.ledger import Ledger
from regrasp.storage.manifest import log_hashes, release_digest
from regrasp.storage.outages import watching_the_store
from regrasp.storage.places import place
from regrasp.storage.release import Release, find_release, locate, manifest_path, part_path
from regrasp.storage.stored import content_key, file_sha256
from regrasp.storage.tombstones import tombstones

HASHING_THREADS = 4
MIRRORED = ALIAS, TAG = "MLflow alias", "MLflow tag"

Item = TypeVar("Item")
ProblemState = Literal["altered", "missing", "absent", "unfinished"]


@dataclass(frozen=True)
class Problem:
    """A link of the chain that does not hold, or for a raw log one that cannot be tested."""

    what: str
    path: str
    state: ProblemState
    message: str


@dataclass
class Verification:
    """A raw log that is no longer where it lay is absent. That breaks no chain."""

    subject: str
    ok: bool = True
    problems: list[Problem] = field(default_factory=list)
    absent: list[Problem] = field(default_factory=list)
    erased: list[str] = field(default_factory=list)
    checked: Counter[str] = field(default_factory=Counter)

    def add(self, what: str, problem: Problem | None) -> None:
        if problem and problem.state == "absent":
            self.absent.append(problem)
            return
        self.checked[what] += 1
        if problem:
            self.problems.append(problem)

    def compare(self, what: str, path: Path, sha256: str | None) -> bool:
        self.add(what, problem := _compare(what, path, sha256))
        return problem is None


def verify(home: Home, subject: str, moved: Mapping[str, LogSource] | None = None) -> Verification:
    """Check a model, `name/N`, or a release, `name@N`. Damage is an answer here, not an error.

    A raw log that is gone from its place is looked for in `moved`, by its id.
    """
    result = Verification(subject)
    try:
        _verify_record(home, result)
        pin, digest = _verify_model(home, subject, result) if "/" in subject else (subject, None)
        if release := _verify_manifest(home, pin, digest, result):
            _verify_files(release, moved or {}, result)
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
    for log_id, buried in erased.items():
        if buried.unfinished:
            advice = f"An erasure was interrupted. Finish it: regrasp erase {log_id}"
            result.add("tombstone", Problem("tombstone", log_id, "unfinished", advice))
    for entry in record.entries(home, "erasure"):
        tombstone = erased.get(entry.subject)
        found = content_key(replace(tombstone, unfinished=None)) if tombstone else None
        expected = entry.details.get("tombstone")
        result.add("tombstone", _compare_hashes("tombstone", entry.subject, found, expected))


def _verify_model(home: Home, reference: str, result: Verification) -> tuple[str, str]:
    """Check the registry's files, and return the pin and digest that the model was trained on."""
    registered = find_model(home, reference)
    result.subject = reference = registered.reference
    sealed = _sealed(home, "model", reference)
    if "files" not in sealed:
        message = "MLflow has it, but the record holds no intact entry of its registration."
        result.add("model entry", Problem("model entry", reference, "altered", message))
        return registered.release, registered.digest
    try:
        _verify_mirror(home.folder(registered.name), result)
        found = open_registry(home).file_hashes(registered)
    except RegraspError as error:
        result.add("model file", Problem("model file", reference, "missing", str(error)))
        return registered.release, registered.digest
    folder = home.folder(registered.name)
    trained = trained_folder(folder, registered.training_key) / "model"
    for name in sorted({*sealed["files"], *found}):
        path, sha256 = f"runs:/{registered.run_id}/{name}", sealed["files"].get(name)
        result.add("model file", _compare_hashes("model file", path, found.get(name), sha256))
        # Training leaves a copy of the weights in the home.
        if (copy := trained / Path(name).name).exists():
            result.compare("model file", copy, sha256)
    return registered.release, registered.digest


def _verify_mirror(folder: ProfileFolder, result: Verification) -> None:
    """Check MLflow's aliases and tags, which those who load a model through MLflow rely on."""
    for mismatch in mirror_mismatches(folder, open_registry(folder.home).listing(folder.name)):
        if mismatch.misleads:
            what = ALIAS if mismatch.version is None else TAG
            where = (
                f"{folder.name}@{mismatch.key}"
                if what == ALIAS
                else f"{folder.name}/{mismatch.version}"
            )
            message = (
                f"MLflow has {mismatch.key} = {mismatch.found or 'nothing'}, and the record "
                f"{mismatch.expected or 'nothing'}. "
                "The next `run`, `train` or `approve` sets it right."
            )
            result.add(what, Problem(what, where, "altered", message))


def _verify_manifest(
    home: Home, pin: str, digest: str | None, result: Verification
) -> Release | None:
    """The release, unless its manifest or parts cannot be trusted to list its files."""
    try:
        folder, version = locate(home, pin)
    except UsageError:
        if not _sealed(home, "release", pin):
            raise
        result.add("manifest", _compare_hashes("manifest", pin, None, None))
        return None
    pin = f"{folder.name}@{version}"
    sealed = _sealed(home, "release", pin).get("manifest")
    if not result.compare("manifest", manifest_path(folder, version), sealed):
        return None
    release = find_release(home, pin)
    result.erased = sorted(release.manifest.erased)
    parts = release.manifest.parts.values()
    if sum(
        not result.compare("manifest part", part_path(folder, sha256), sha256) for sha256 in parts
    ):
        return None
    hashes = log_hashes(*map(release.part, ("files", "episodes", "labels")))
    recomputed = release_digest((hashes | release.manifest.erased).values())
    result.add("digest", _compare_hashes("digest", pin, recomputed, digest or release.digest))
    return release


def _verify_files(release: Release, moved: Mapping[str, LogSource], result: Verification) -> None:
    files, logs = _data_files(release), release.part("logs").to_pylist()
    problems = _in_threads(partial(_check_data, release.folder), files, "Hashing tables and media")
    for file, problem in zip(files, problems, strict=True):
        result.add(_kind_of(file), problem)
    for problem in _in_threads(partial(_check_raw, moved), logs, "Hashing raw logs"):
        result.add("raw log", problem)


def _sealed(home: Home, kind: str, subject: str) -> dict[str, Any]:
    entries = record.entries(home, kind, subject)
    return entries[-1].details if entries else {}


def _data_files(release: Release) -> list[DataFile]:
    """The release's files, and those that the lake's tables now hold of the same logs."""
    ledger = Ledger(release.folder)
    current = [file for log_id in release.files for file in ledger.files(log_id)]
    released = [file for files in release.files.values() for file in files]
    return list(dict.fromkeys([*released, *current]))


def _in_threads(
    check: Callable[[Item], Problem | None], items: Sequence[Item], activity: str
) -> list[Problem | None]:
    with ThreadPoolExecutor(HASHING_THREADS) as pool:
        return list(track(pool.map(check, items), activity, len(items)))


def _kind_of(file: DataFile) -> str:
    return "media file" if file.table == "media" else "table file"


def _check_data(folder: ProfileFolder, file: DataFile) -> Problem | None:
    what, path = _kind_of(file), file.path(folder.lake)
    if problem := _compare(what, path, file.sha256):
        return problem
    rows = RowHash()
    with open_parquet(path) as parquet:
        for group in range(parquet.num_row_groups):
            rows.update(parquet.read_row_group(group, use_threads=False))
    return _compare_hashes(what, str(path), rows.hexdigest(), file.row_hash)


def _check_raw(moved: Mapping[str, LogSource], log: dict[str, Any]) -> Problem | None:
    files = tuple(map(place, log["raw_files"]))
    source = LogSource(log["log"], log["format"], files, log["raw_part"])
    if _gone(source):
        source = moved.get(log["log_id"], source)
    if gone := _gone(source):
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
    return _compare_hashes("raw log", where, found, log["log_id"])


def _gone(source: LogSource) -> list[Path]:
    return [file for file in source.files if not file.exists()]


def _compare(what: str, path: Path, sha256: str | None) -> Problem | None:
    return _compare_hashes(what, str(path), file_sha256(path) if path.exists() else None, sha256)


def _compare_hashes(
    what: str, path: str, found: str | None, expected: str | None
) -> Problem | None:
    if found is None:
        return Problem(what, path, "missing", "It is gone. Restore it from a backup.")
    if expected is None:
        return Problem(what, path, "altered", "It is unreadable, or the record does not hold it.")
    if found != expected:
        return Problem(what, path, "altered", f"Its SHA-256 is {found}, and should be {expected}.")
    return None

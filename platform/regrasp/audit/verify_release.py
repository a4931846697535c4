"""Recompute a release's digest from its parts, and the hashes of its data files."""

from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

from regrasp.audit.verification import (
    HASHING_THREADS,
    Problem,
    Verification,
    compare_file,
    compare_hashes,
)
from regrasp.audit.verify_tables import REBUILT
from regrasp.core.progress import track
from regrasp.storage.files import DataFile, RowHash, open_parquet
from regrasp.storage.home import ProfileFolder
from regrasp.storage.manifest import release_digest, stored_hashes
from regrasp.storage.release import Release


def verify_parts(release: Release, digest: str, result: Verification) -> bool:
    """Whether the parts can be trusted to list the release's files."""
    result.erased = sorted(release.manifest.erased)
    intact = [result.compare("manifest part", *part) for part in release.part_files.items()]
    if not all(intact):
        return False
    result.raw_logs = len(release.files)
    recomputed = release_digest(stored_hashes(release.manifest, release.part).values())
    result.add("digest", compare_hashes("digest", release.pin, recomputed, digest))
    return True


def verify_data(folder: ProfileFolder, files: Collection[DataFile], result: Verification) -> None:
    with ThreadPoolExecutor(HASHING_THREADS) as pool:
        checks = pool.map(partial(_check_data, folder), files)
        for what, problem in track(checks, "Hashing tables and media", len(files)):
            result.add(what, problem)


def _check_data(folder: ProfileFolder, file: DataFile) -> tuple[str, Problem | None]:
    """The kind of file, and what is wrong with its bytes or its rows."""
    what, path = "media file" if file.table == "media" else "table file", file.path(folder.lake)
    if problem := compare_file(what, path, file.sha256):
        is_gone = problem.state == "missing" and not folder.home.is_pack
        return what, replace(problem, message=f"It is gone. {REBUILT}") if is_gone else problem
    rows = RowHash(file.table)
    with open_parquet(path) as parquet:
        for group in range(parquet.num_row_groups):
            rows.update(parquet.read_row_group(group, use_threads=False))
    return what, compare_hashes(what, str(path), rows.hexdigest(file.row_hash), file.row_hash)

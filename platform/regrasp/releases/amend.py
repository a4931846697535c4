"""Take an erased log out of a release. This is the only change that a release ever undergoes."""

import re
from collections.abc import Collection
from dataclasses import replace
from pathlib import PurePosixPath

import pyarrow as pa
import pyarrow.compute as pc

from regrasp.releases.publish import seal, store_parts
from regrasp.storage.files import DataFile
from regrasp.storage.manifest import PARTS, log_hashes
from regrasp.storage.release import Release
from regrasp.storage.rows import among, as_records, without
from regrasp.storage.signals import channels_held

PLACEHOLDER = "(erased)"
SENTENCES = {"findings": "message", "quarantined": "reason", "excluded": "reason"}


def amend(release: Release, log_id: str, names: Collection[str]) -> None:
    """Keep of a log only its hash, with which the release's digest can still be recomputed.

    Its `names` are struck from every sentence that stays.
    """
    manifest = release.manifest
    parts = {name: release.part(name) for name in PARTS}
    own = {name: among(part, "log_id", [log_id]) for name, part in parts.items()}
    if not any(map(len, own.values())):
        return
    # A finding about the whole dataset has no log, and may quote any. This drops those too.
    kept = {name: part.filter(pc.field("log_id") != log_id) for name, part in parts.items()}
    kept["excluded"] = without(parts["excluded"], "log_id", [log_id])
    naming = _pattern(names)
    for name, column in SENTENCES.items():
        texts = [naming.sub(PLACEHOLDER, text) for text in kept[name][column].to_pylist()]
        kept[name] = (
            kept[name].drop_columns(column).append_column(column, pa.array(texts, "string"))
        )
    recipe = manifest.recipe and replace(
        manifest.recipe,
        where=tuple(naming.sub(PLACEHOLDER, condition) for condition in manifest.recipe.where),
        exclude=tuple(naming.sub(PLACEHOLDER, condition) for condition in manifest.recipe.exclude),
    )
    files = as_records(kept["files"], DataFile)
    amended = replace(
        manifest,
        channels=channels_held(release.folder.lake, files, manifest.channels),
        episodes=len(kept["episodes"]),
        # The suite's name stays. What follows it may quote the log.
        failed_checks=tuple(check.partition(":")[0] for check in manifest.failed_checks),
        parts=store_parts(release.folder, kept),
        recipe=recipe,
        erased=manifest.erased | log_hashes(own["files"], own["episodes"], own["labels"]),
    )
    seal(release.folder, amended, overwrite=True)


def _pattern(names: Collection[str]) -> re.Pattern[str]:
    """Finds a log's names as users type them, but not within the name of another."""
    paths = list(map(PurePosixPath, names))
    spellings = {*names, *(path.name for path in paths), *(path.stem for path in paths)}
    spellings = {spelling for spelling in spellings if spelling and not spelling.isdecimal()}
    longest_first = sorted({PLACEHOLDER, *spellings}, key=len, reverse=True)
    return re.compile(rf"(?<![\w./-])({'|'.join(map(re.escape, longest_first))})(?![\w-])")

"""Release the episodes that passed their checks."""

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache

import pyarrow as pa

from regrasp.align.steps import CHANNELS, CLOCK_CORRECTIONS, DRAWN_SPLITS, settle_splits
from regrasp.check.curated import labels_of, logs_of, refused_logs, with_reasons
from regrasp.check.steps import ALL_FINDINGS, VERDICT
from regrasp.core.errors import RegraspError
from regrasp.core.records import CodeOrigin
from regrasp.deidentify.step import MASKING
from regrasp.embed.step import EMBEDDED
from regrasp.engine.data import FAILURES, FOLDER, RELEASED_TABLES, Arrival, Summary
from regrasp.engine.step import DatasetStep, profile_keys
from regrasp.engine.task import DatasetTask
from regrasp.ingest.copies.step import COPIES
from regrasp.ingest.decode import EXTENTS
from regrasp.ingest.draft.left_out import without_listings
from regrasp.ingest.fit import GRID
from regrasp.ingest.formats import FORMATS
from regrasp.ingest.missing import forget_the_gone
from regrasp.ingest.reader import is_whole_files
from regrasp.ingest.stored_names import NAMES, StoredNames
from regrasp.label.steps import LABELS_IN_FORCE
from regrasp.profile.load import set_key
from regrasp.profile.schema import Profile
from regrasp.releases.embedded import LINEAGE_KEY
from regrasp.releases.losses import report_losses
from regrasp.releases.mending import mending
from regrasp.releases.publish import publish
from regrasp.storage.committing import commit_release, publish_releases
from regrasp.storage.lake import Lake
from regrasp.storage.ledger import Ledger
from regrasp.storage.manifest import PARTS
from regrasp.storage.places import readable
from regrasp.storage.published import EXTREMES
from regrasp.storage.release import Release
from regrasp.storage.rows import among, without
from regrasp.storage.tables import EMBEDDINGS, EPISODES, LABELS
from regrasp.storage.versions import all_versions


@dataclass(frozen=True)
class Released:
    pin: str
    digest: str
    episodes: int
    failed_checks: tuple[str, ...]


RELEASE = Summary("release", Released)


def _release(task: DatasetTask[Profile]) -> None:
    """The release of the profile's logs as they are now, which may be one that exists."""
    folder, checked, every_episode = task.get(FOLDER), task.get(VERDICT), task.rows(EPISODES)
    every_log = logs_of(task, every_episode)
    report_losses(task, every_log)
    episodes = without(every_episode, "episode_id", checked.quarantined.keys())
    quarantined = with_reasons(every_episode, checked.quarantined)
    if not len(episodes):
        raise RegraspError(
            f"{folder.name}: every episode is quarantined, so nothing is "
            f"released. `regrasp status` lists why. The first: {quarantined['reason'][0]}"
        )
    logs = among(every_log, "log_id", episodes["log_id"])
    parts = {
        "logs": _with_lineage(task, logs),
        "files": _files(task, logs["log_id"]),
        "episodes": episodes,
        "labels": labels_of(task, episodes),
        "findings": task.get(ALL_FINDINGS),
        "quarantined": quarantined,
        "excluded": refused_logs(task),
    }
    held = task.records(CHANNELS)
    channels = sorted({name for key in logs["log_id"].to_pylist() for name in held.get(key, ())})
    text = without_listings(folder.profile_file.read_text("utf-8-sig"))
    suites = {suite.name: suite.passed for suite in checked.suites if suite.expectations}
    settle_splits(folder, task.get(DRAWN_SPLITS))
    forget_the_gone(folder)
    text = set_key(text, "align", "rate_hz", task.get(GRID).rate_hz)
    if task.file_rows(EMBEDDINGS):
        # The environment may have chosen it, and lost files must be made again with the same.
        text = set_key(text, "embed", "backbone", task.settings.embed.backbone_name)
    plugins = [*_formats(logs), *task.code()]
    with mending(folder):
        made = publish(
            folder, parts, text, channels, checked.failed_checks, suites, plugins=plugins
        )
        _commit(made)
    manifest = made.manifest
    task.put(RELEASE, Released(made.pin, made.digest, manifest.episodes, manifest.failed_checks))


MAKE_RELEASE = DatasetStep(
    "release",
    version=1,
    description="An immutable version of the episodes that passed, with frozen labels and splits.",
    reads=(
        *(RELEASED_TABLES, EPISODES, LABELS, LABELS_IN_FORCE, VERDICT, ALL_FINDINGS, DRAWN_SPLITS),
        *(CLOCK_CORRECTIONS, MASKING, EMBEDDED),
        *(EXTENTS, CHANNELS, GRID, COPIES, NAMES, FAILURES, FOLDER),
    ),
    writes=(RELEASE,),
    settings=profile_keys("labels", "flow.most_missing", "embed"),
    work=_release,
)


def _commit(release: Release) -> None:
    """If nothing is new, the table `releases` is still set right: it may have been restored."""
    folder, lake = release.folder, Lake(Ledger(release.folder))
    if release.pin not in (committed := all_versions(folder.home)):
        commit_release(release, lake.current(EXTREMES.name))
    elif lake.follows_this_home:
        publish_releases(folder, committed)


def _with_lineage(task: DatasetTask[Profile], logs: pa.Table) -> pa.Table:
    """Each log with where it lay, and how its clocks were corrected and its media treated."""
    log_ids, encode = logs["log_id"].to_pylist(), json.JSONEncoder(sort_keys=True).encode
    arrivals = [task.intake.logs[log_id] for log_id in log_ids]
    applied: dict[str, Mapping[str, Sequence[object]]]
    applied = {"clocks": task.records(CLOCK_CORRECTIONS), "privacy": task.records(MASKING)}
    if embedded := task.records(EMBEDDED):
        applied[LINEAGE_KEY] = embedded
    lineage = [
        encode({kind: list(map(vars, by_log.get(log_id, ()))) for kind, by_log in applied.items()})
        for log_id in log_ids
    ]
    names, is_whole = StoredNames(task), cache(is_whole_files)
    hashes = [
        log.file_hashes or ([log.log_id] if len(log.files) == 1 else None)
        if is_whole(log.format, log.part)
        else []
        for log in arrivals
    ]
    added = {
        "raw_files": [arrival.files for arrival in arrivals],
        "raw_part": [arrival.part for arrival in arrivals],
        "lineage": lineage,
        "file_names": [_file_names(log, names) if log.file_hashes else [] for log in arrivals],
        "file_hashes": hashes,
    }
    return pa.table(dict(zip(logs.column_names, logs.columns, strict=True)) | added, PARTS["logs"])


def _file_names(log: Arrival, names: StoredNames) -> list[str]:
    """From the folder that a recording's files share."""
    paths = [readable(str(path)) for path in log.paths]
    shared = os.path.commonpath(paths)
    return [names.of_file(os.path.relpath(path, shared)) for path in paths]


def _files(task: DatasetTask[Profile], log_ids: pa.ChunkedArray) -> pa.Table:
    rows = [row for table in task.tables() if table.released for row in task.file_rows(table)]
    columns = [*map(list, zip(*rows, strict=True)), [None] * len(rows)]
    files = pa.table(dict(zip(PARTS["files"].names, columns, strict=True)), PARTS["files"])
    return among(files, "log_id", log_ids)


def _formats(logs: pa.Table) -> list[CodeOrigin]:
    used = set(logs["format"].unique().to_pylist())
    return [code for code in FORMATS.code() if code.name in used]

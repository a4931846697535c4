"""Follow a model to the recorded seconds behind it, and a log to all that used it.

A user names a log by its file's content, its path, its name or its hash.
"""

from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pydantic_core import to_json

from regrasp.audit import json_rows
from regrasp.audit.raw_logs import logs_with_files
from regrasp.core.errors import RegraspError, UnreadableLogError, UsageError
from regrasp.core.records import CodeOrigin
from regrasp.privacy.stand_ins import restored
from regrasp.profile.load import load_profile
from regrasp.registry.lookup import find_model, models_of
from regrasp.registry.provenance import Registered
from regrasp.releases.embedded import EmbeddedCamera, embedded_cameras
from regrasp.storage import record
from regrasp.storage.excerpt import PACK
from regrasp.storage.home import Home
from regrasp.storage.pack import Pack
from regrasp.storage.places import place
from regrasp.storage.release import (
    Release,
    all_folders,
    every_release,
    find_release,
    newest_release,
)
from regrasp.storage.rows import among
from regrasp.storage.tombstones import Tombstone, erasures_affecting, tombstones
from regrasp.storage.versions import versions_of

EPISODE_COLUMNS = ["episode_id", "split", "group", "log", "log_id", "start_ns", "end_ns"]
LABEL_COLUMNS = ["kind", "value", "start_ns", "end_ns", "source", "version", "confidence"]
LOG_COLUMNS = ["log", "log_id", "raw_files", "file_names", "file_hashes"]
TRAINING_FACTS = ("code_version", "software", "seed", "source", "source_sha256")
SHOWN_AS = {"episode_id": "id", "log_id": "sha256", "raw_files": "files"}
LEFT_OUT_PARTS = ("quarantined", "excluded", "findings")
FEWEST_HASH_DIGITS = 8
TEXT = pa.string()
REFERENCES = pa.schema({"profile": TEXT, "log_id": TEXT, "log": TEXT, "raw_files": pa.list_(TEXT)})
"""A row for each place in a home that refers to a log."""


@dataclass(frozen=True)
class ModelTrace:
    """A model and the release that it was trained on."""

    registered: Registered
    release: Release
    erasures: list[Tombstone]

    @property
    def model(self) -> str:
        return self.registered.reference

    @property
    def plugins(self) -> tuple[CodeOrigin, ...]:
        """The code, beside regrasp's, that made the release and the model."""
        return *self.release.manifest.plugins, *self.registered.packages

    @property
    def embeddings(self) -> list[EmbeddedCamera]:
        """The backbone and the weights with which each camera of the release was embedded."""
        return embedded_cameras(self.release.part("logs"))

    def episodes(self) -> pa.Table:
        return _renamed(self.release.part("episodes"), EPISODE_COLUMNS)

    def to_json(self) -> bytes:
        """Each episode with its labels, and each log with the corrections applied to it."""
        head = {
            "model": self.model,
            "release": self.release.pin,
            "digest": self.release.digest,
            "recipe": self.release.manifest.recipe,
            "delta_versions": made.by_folder() if (made := versions_of(self.release)) else {},
            **{key: getattr(self.registered, key) for key in TRAINING_FACTS},
            "release_software": self.release.manifest.software,
            "plugins": self.plugins,
            "embeddings": self.embeddings,
            "erasures": self.erasures,
            "erased": sorted(self.release.manifest.erased),
        }
        episodes, logs = self.episodes(), logs_with_files(self.release)
        labels = {"labels": _labels_of(episodes["id"], self.release.part("labels"))}
        lineage = {"applied": logs["lineage"].combine_chunks().cast(json_rows.TEXT)}
        pieces = [to_json(head).removesuffix(b"}"), b',"episodes":']
        pieces += json_rows.one_list(json_rows.objects(episodes, labels))
        pieces.append(b',"logs":')
        pieces += json_rows.one_list(json_rows.objects(_renamed(logs, LOG_COLUMNS), lineage))
        return b"".join([*pieces, b"}"])


@dataclass(frozen=True)
class LogUses:
    """All that holds episodes of some logs, or was made from something that does."""

    releases: list[str]
    models: list[str]
    exports: list[str]
    episodes: list[dict[str, Any]]
    erasures: list[Tombstone]


def trace_model(home: Home, reference: str) -> ModelTrace:
    registered = find_model(home, reference)
    release = find_release(home, registered.release)
    if release.digest != registered.digest:
        raise RegraspError(
            f"{reference} was trained on a {release.pin} with digest {registered.digest}, but the "
            f"one in {home.path} has {release.digest}. Use the home that it was trained in."
        )
    return ModelTrace(registered, release, erasures_affecting(home, release.pin))


def trace_pack(pack: Pack) -> ModelTrace:
    if not (contents := pack.contents()).model:
        raise UsageError(
            f"{pack.path}: holds the release {contents.release} and no model. See `regrasp dataset "
            f"show {pack.path}`, or ask for a pack of a model."
        )
    return trace_model(pack.home, contents.model)


def trace_log(home: Home, log: str) -> LogUses:
    """What used the logs that a path, a name or a hash stands for."""
    releases = every_release(home)
    by_content = ids_by_content(home, log)
    log_ids = logs_meant(home, log, by_content, references_in(releases)) or by_content
    if not log_ids and not Path(log).exists():
        raise UsageError(f"{log}: no such file, and no release has a log of that name or hash.")
    return uses_of(home, log_ids, releases)


def uses_of(home: Home, log_ids: Collection[str], releases: Iterable[Release]) -> LogUses:
    """Releases that held a log until it was erased count too."""
    erasures = [tombstone for log_id, tombstone in tombstones(home).items() if log_id in log_ids]
    uses = LogUses([], [], [], [], erasures)
    models = cache(models_of)
    for release in releases:
        episodes = _renamed(among(release.part("episodes"), "log_id", log_ids), EPISODE_COLUMNS)
        if len(episodes) or release.manifest.erased.keys() & log_ids:
            uses.releases.append(release.pin)
            uses.episodes.extend({"release": release.pin} | row for row in episodes.to_pylist())
            trained = [model for model in models(release.folder) if model.release == release.pin]
            uses.models.extend(model.reference for model in trained)
    for export in record.entries(home, "export"):
        if export.subject in uses.releases and set(log_ids) - set(export.details["erased"]):
            uses.exports.append(export.details["path"])
    return uses


def packs_naming(home: Home, log_ids: Collection[str], releases: Iterable[Release]) -> list[str]:
    """A pack also has the names and findings of the logs that its release left out."""
    packs = [
        entry for entry in record.entries(home, "export") if entry.details.get("format") == PACK
    ]
    pins = {
        release.pin
        for release in releases
        if any(entry.subject == release.pin for entry in packs)
        and any(len(among(release.part(name), "log_id", log_ids)) for name in LEFT_OUT_PARTS)
    }
    return [entry.details["path"] for entry in packs if entry.subject in pins]


def _labels_of(episode_ids: pa.ChunkedArray, labels: pa.Table) -> pa.Array:
    """A JSON list of labels for each episode."""
    owners = pc.index_in(labels["episode_id"], episode_ids).combine_chunks()
    order = pc.sort_indices(owners)
    written = json_rows.objects(labels.select(LABEL_COLUMNS).take(order))
    return json_rows.lists_by_owner(written, owners.take(order).drop_null(), len(episode_ids))


def _renamed(table: pa.Table, columns: list[str]) -> pa.Table:
    return table.select(columns).rename_columns([SHOWN_AS.get(name, name) for name in columns])


def references_in(releases: Iterable[Release]) -> pa.Table:
    """The logs that releases hold, left out, or held until they were erased."""
    tables = [REFERENCES.empty_table()]
    for release in releases:
        for name in "logs", "quarantined", "excluded":
            part = release.part(name)
            known = part.select([key for key in REFERENCES.names if key in part.column_names])
            tables.append(known.append_column("profile", pa.repeat(release.folder.name, len(part))))
        tables.append(pa.table({"log_id": pa.array(list(release.manifest.erased), TEXT)}))
    references = pa.concat_tables(tables, promote_options="default")
    return references.filter(references["log_id"].is_valid())


def ids_by_content(home: Home, log: str) -> set[str]:
    """The ids of the recordings at a path, as each of the home's profiles would read them."""
    from regrasp.ingest.reader import find_logs, identify

    ids: set[str] = set()
    if not place(log).exists():
        return ids
    profiles = [load_profile(home.folder(name).profile_file) for name in home.names()]
    # What came in a pack has no profile but its release's.
    without_one = (folder for folder in all_folders(home) if not folder.profile_file.exists())
    profiles += [release.profile for release in map(newest_release, without_one) if release]
    for source in {source for profile in profiles for source in find_logs(log, profile.logs)}:
        with suppress(UnreadableLogError):
            ids.add(identify(source))
    return ids


def logs_meant(home: Home, log: str, by_content: Collection[str], references: pa.Table) -> set[str]:
    """The ids of the logs that some text means, by the first way of matching that finds any."""
    stored, secret = references["log"].to_pylist(), cache(home.secret)
    real = pa.array([name and restored(name, log, secret) for name in stored], TEXT)
    references = references.set_column(references.column_names.index("log"), "log", real)
    rows = next(filter(len, _matches(log, by_content, references)), references[:0])
    return set(rows["log_id"].to_pylist())


def _matches(log: str, by_content: Collection[str], references: pa.Table) -> Iterator[pa.Table]:
    yield among(references, "log_id", by_content)
    # One file of several has no id of its own, and a deleted file none at all.
    files = references["raw_files"].combine_chunks()
    is_there = pc.is_in(files.flatten(), pa.array([str(place(log).resolve())]))
    yield references.take(files.value_parent_indices().filter(is_there))
    if not Path(log).is_file():
        yield references.filter(pc.equal(references["log"], log))
        yield references.filter(pc.ends_with(references["log"], f"/{log}"))
    if len(log) >= FEWEST_HASH_DIGITS:
        yield references.filter(pc.starts_with(references["log_id"], log.lower()))

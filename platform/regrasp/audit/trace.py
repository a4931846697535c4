"""Follow a model to the recorded seconds behind it, and a log to all that used it."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pydantic_core import to_json

from regrasp.audit import json_rows
from regrasp.audit.log_search import ids_by_content, logs_meant, seen_in
from regrasp.core.errors import RegraspError, UsageError
from regrasp.core.records import CodeOrigin
from regrasp.registry.lookup import find_model, models_of
from regrasp.registry.provenance import Registered
from regrasp.storage import record
from regrasp.storage.home import Home
from regrasp.storage.release import Release, every_release, find_release
from regrasp.storage.rows import among
from regrasp.storage.tombstones import Tombstone, erasures_affecting, tombstones

EPISODE_COLUMNS = {
    "episode_id": "id",
    "split": "split",
    "group": "group",
    "log": "log",
    "log_id": "sha256",
    "start_ns": "start_ns",
    "end_ns": "end_ns",
}
LABEL_COLUMNS = ["kind", "value", "start_ns", "end_ns", "source", "version", "confidence"]
LOG_COLUMNS = {"log": "log", "log_id": "sha256", "raw_files": "files"}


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

    def episodes(self) -> pa.Table:
        return _renamed(self.release.part("episodes"), EPISODE_COLUMNS)

    def to_json(self) -> bytes:
        """Each episode with its labels, and each log with the corrections applied to it."""
        head = {
            "model": self.model,
            "release": self.release.pin,
            "digest": self.release.digest,
            "recipe": self.release.manifest.recipe,
            "code_version": self.registered.code_version,
            "seed": self.registered.seed,
            "source": self.registered.source,
            "source_sha256": self.registered.source_sha256,
            "plugins": self.plugins,
            "erasures": self.erasures,
        }
        episodes, logs = self.episodes(), self.release.part("logs")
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


def trace_log(home: Home, log: str) -> LogUses:
    """What used the logs that a path, a name or a hash stands for."""
    releases = every_release(home)
    by_content = ids_by_content(home, log)
    log_ids = logs_meant(home, log, by_content, seen_in(releases)) or by_content
    if not log_ids and not Path(log).exists():
        raise UsageError(f"{log}: no such file, and no release has a log of that name or hash.")
    return uses_of(home, log_ids, releases)


def uses_of(home: Home, log_ids: Collection[str], releases: Iterable[Release]) -> LogUses:
    """Releases that held a log until it was erased count too."""
    uses = LogUses(
        [], [], [], [], [tombstone for key, tombstone in tombstones(home).items() if key in log_ids]
    )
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


def _labels_of(episode_ids: pa.ChunkedArray, labels: pa.Table) -> pa.Array:
    """A JSON list of labels for each episode."""
    owners = pc.index_in(labels["episode_id"], episode_ids).combine_chunks()
    order = pc.sort_indices(owners)
    written = json_rows.objects(labels.select(LABEL_COLUMNS).take(order))
    return json_rows.lists_by_owner(written, owners.take(order).drop_null(), len(episode_ids))


def _renamed(table: pa.Table, names: dict[str, str]) -> pa.Table:
    return table.select(list(names)).rename_columns(names)

"""Follow a model to the recorded seconds behind it, and a log to all that used it."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from regrasp.errors import RegraspError
from regrasp.home import Home
from regrasp.lake.release import all_releases, open_release
from regrasp.learn.lookup import find_model, models_of
from regrasp.logs.reader import find_logs, identify
from regrasp.profile.load import load_profile

EPISODE_COLUMNS = {
    "episode_id": "id",
    "split": "split",
    "group": "group",
    "log": "log",
    "log_id": "sha256",
    "start_ns": "start_ns",
    "end_ns": "end_ns",
}


@dataclass(frozen=True)
class ModelTrace:
    """A model's release, and each episode and log of it."""

    model: str
    release: str
    digest: str
    code_version: str
    seed: int
    episodes: list[dict[str, Any]]
    logs: list[dict[str, Any]]
    """Where each lay, and the clock corrections and de-identification applied to it."""


@dataclass(frozen=True)
class LogTrace:
    """The releases that hold a log's content, under any name, and the models made from them."""

    log: str
    releases: list[str]
    models: list[str]
    episodes: list[dict[str, Any]]


def trace_model(home: Home, reference: str) -> ModelTrace:
    registered = find_model(home, reference)
    release = open_release(home, registered.release)
    if release.digest != registered.digest:
        raise RegraspError(
            f"{reference} was trained on a {release.pin} with digest {registered.digest}, but the "
            f"one in {home.path} has {release.digest}. Use the home that it was trained in."
        )
    logs = [
        {"log": log["log"], "sha256": log["log_id"], "files": log["raw_files"]}
        | json.loads(log["lineage"])
        for log in release.part("logs").to_pylist()
    ]
    return ModelTrace(
        model=f"{registered.name}/{registered.version}",
        release=release.pin,
        digest=release.digest,
        code_version=registered.code_version,
        seed=registered.seed,
        episodes=_describe(release.part("episodes")),
        logs=logs,
    )


def trace_log(home: Home, path: Path) -> LogTrace:
    trace = LogTrace(str(path), [], [], [])
    for folder in map(home.folder, home.names()):
        log_ids = _identify(path, folder.profile_file)
        models = models_of(folder)
        for release in all_releases(folder):
            logs = release.part("logs").select(["log_id", "raw_files"]).to_pylist()
            # One file of several has no id of its own, so it is known by where it lay.
            made_with = [log["log_id"] for log in logs if _is_one_of(path, log["raw_files"])]
            wanted = pa.array([*log_ids, *made_with], pa.string())
            episodes = release.part("episodes").filter(pc.field("log_id").isin(wanted))
            if len(episodes):
                trace.releases.append(release.pin)
                trace.episodes.extend({"release": release.pin} | row for row in _describe(episodes))
                trained = [each for each in models if each.release == release.pin]
                trace.models.extend(f"{each.name}/{each.version}" for each in trained)
    return trace


def _identify(path: Path, profile_file: Path) -> list[str]:
    return [identify(source) for source in find_logs(path, load_profile(profile_file).logs)]


def _is_one_of(path: Path, files: list[str]) -> bool:
    return len(files) > 1 and str(path.resolve()) in files


def _describe(episodes: pa.Table) -> list[dict[str, Any]]:
    chosen = episodes.select(list(EPISODE_COLUMNS)).rename_columns(EPISODE_COLUMNS)
    rows: list[dict[str, Any]] = chosen.to_pylist()
    return rows

"""Whether a run that nobody is watching should train."""

from collections import defaultdict
from collections.abc import Collection

import numpy as np
import pyarrow as pa

from regrasp.check.across_logs.camera_drift import camera_changes
from regrasp.core.labels.kinds import TAKEOVER, VERDICT
from regrasp.core.labels.precedence import REVIEWED_KINDS
from regrasp.core.robust import FEWEST_FOR_USUAL, usual
from regrasp.flow.train import Training
from regrasp.profile.flow import FlowSettings
from regrasp.registry.history import history_of
from regrasp.registry.lookup import current_among, held_models
from regrasp.releases.embedded import embedded_cameras
from regrasp.storage.release import Release, find_release
from regrasp.storage.rows import labels_by_episode
from regrasp.storage.tombstones import erasures_affecting


def reason_to_retrain(
    training: Training, settings: FlowSettings, figures: pa.Table, views: pa.Table
) -> str | None:
    """The reason, or None if the newest model, or after a rollback the restored one, will do."""
    folder = training.release.folder
    home = folder.home
    if not (model := current_among(held_models(folder), history_of(folder))):
        return "There is no model yet."
    before = find_release(home, model.release)
    if erasures_affecting(home, before.pin):
        return f"{model.reference} learned from data that is now erased."
    if before.pin == training.release.pin or before.profile.model != training.settings:
        return "The data is the same, so only a change of settings trains anything."
    if _embedded(training.release) - _embedded(before):
        return f"Some cameras have embeddings that they did not have in {before.pin}."
    old, new = _labels_that_teach(before), _labels_that_teach(training.release)
    changed = sum(old.get(key) != new.get(key) for key in old.keys() | new.keys())
    if changed >= settings.retrain_share * len(old):
        return f"{changed} episodes are new, gone or relabelled since {before.pin}."
    drift = _drift(figures, settings, old.keys(), new.keys() - old.keys())
    return drift or _camera_drift(views, figures, training.release, old.keys())


def _embedded(release: Release) -> set[tuple[str, str]]:
    cameras = embedded_cameras(release.part("logs"))
    return {(camera.stream, camera.weights_sha256) for camera in cameras if camera.frames}


def _labels_that_teach(release: Release) -> dict[str, list[tuple[object, ...]]]:
    labels = labels_by_episode(release.part("labels"))
    return {
        key: [
            (label.kind, label.value, label.start_ns, label.end_ns)
            for label in labels[key]
            if label.kind in (*REVIEWED_KINDS, VERDICT, TAKEOVER)
        ]
        for key in release.part("episodes")["episode_id"].to_pylist()
    }


def _drift(
    figures: pa.Table, settings: FlowSettings, old: Collection[str], new: Collection[str]
) -> str | None:
    by_channel: defaultdict[str, tuple[list[list[float]], ...]] = defaultdict(lambda: ([], []))
    for row in (
        figures.select(["episode_id", "stream", "channel", "mean", "std"]).drop_null().to_pylist()
    ):
        if row["episode_id"] in old or row["episode_id"] in new:
            sides = by_channel[f"{row['stream']}:{row['channel']}"]
            sides[row["episode_id"] in new].append([row["mean"], row["std"]])
    for channel, (before, since) in by_channel.items():
        if min(len(before), len(since)) >= FEWEST_FOR_USUAL:
            centre, spread = usual(np.array(before))
            moved = np.abs(np.median(since, axis=0) - centre)
            if ((moved > settings.drift_sigmas * spread) & (spread > 0)).any():
                return f"{channel} has drifted in the {len(since)} new episodes."
    return None


def _camera_drift(
    views: pa.Table, figures: pa.Table, release: Release, old: Collection[str]
) -> str | None:
    """The old episodes are taken first, so a set-up that the model has seen is no change."""
    order = [(column, "ascending") for column in ("start_ns", "log", "episode_id")]
    recorded = release.part("episodes").sort_by(order)["episode_id"].to_pylist()
    for change in camera_changes(views, figures, sorted(recorded, key=lambda key: key not in old)):
        if change.episode_id not in old:
            return f"In the new episodes {change.stream} {change.what}."
    return None

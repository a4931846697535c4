"""Whether an unattended run should train again."""

from collections import defaultdict
from collections.abc import Collection

import numpy as np

from regrasp.core.labels.precedence import REVIEWED_KINDS
from regrasp.core.robust import FEWEST_FOR_USUAL, usual
from regrasp.flow.state import State
from regrasp.flow.train import Training
from regrasp.registry.history import history_of
from regrasp.registry.lookup import current_among, held_models
from regrasp.storage.release import Release, find_release
from regrasp.storage.rows import labels_by_episode
from regrasp.storage.tombstones import erasures_affecting


def reason_to_retrain(state: State, training: Training) -> str | None:
    """The reason, or None if the newest model, or after a rollback the restored one, will do."""
    home, settings = state.folder.home, state.profile.flow
    if not (model := current_among(held_models(state.folder), history_of(state.folder))):
        return "There is no model yet."
    before = find_release(home, model.release)
    if erasures_affecting(home, before.pin):
        return f"{model.reference} learned from data that is now erased."
    if before.pin == training.release.pin or before.profile.model != training.settings:
        return "The data is the same, so only a change of settings trains anything."
    old, new = _stories(before), _stories(training.release)
    changed = sum(old.get(key) != new.get(key) for key in old.keys() | new.keys())
    if changed >= settings.retrain_share * len(old):
        return f"{changed} episodes are new, gone or relabelled since {before.pin}."
    return _drift(state, old.keys(), new.keys() - old.keys())


def _stories(release: Release) -> dict[str, list[tuple[object, ...]]]:
    labels = labels_by_episode(release.part("labels"))
    return {
        key: [
            (x.kind, x.value, x.start_ns, x.end_ns) for x in labels[key] if x.kind in REVIEWED_KINDS
        ]
        for key in release.part("episodes")["episode_id"].to_pylist()
    }


def _drift(state: State, old: Collection[str], new: Collection[str]) -> str | None:
    figures = state.read("figures", state.passed("check"))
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
            if ((moved > state.profile.flow.drift_sigmas * spread) & (spread > 0)).any():
                return f"{channel} has drifted in the {len(since)} new episodes."
    return None

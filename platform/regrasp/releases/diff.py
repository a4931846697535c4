"""What differs between two releases, and why."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import pyarrow as pa

from regrasp.align.grouping import UNSTATED
from regrasp.core.labels.changes import LabelChanges, changes_between, describe
from regrasp.core.labels.kinds import is_at_robot
from regrasp.core.records import Episode
from regrasp.profile.schema import Profile
from regrasp.releases.embedded import embedded_cameras
from regrasp.storage.files import KEYLESS
from regrasp.storage.release import Release
from regrasp.storage.rows import as_records, by_log, labels_by_episode
from regrasp.storage.tables import EMBEDDINGS

NEW_CODE = "Another version of regrasp, or another detector, made it."
NEW_INPUT = "The step that writes this table had other inputs or settings."

# The sections of a profile that decide what each table holds of a log.
SECTIONS_BEHIND = {
    "streams": ("logs", "privacy"),
    "samples": ("logs", "privacy"),
    "clocks": ("align", "streams"),
    "signals": ("logs", "align", "streams", "labels", "episodes"),
    "media": ("privacy", "streams"),
    "embeddings": ("embed", "privacy", "streams"),
}


@dataclass(frozen=True)
class Change:
    """Something about an episode or a log that was one thing in A and is another in B."""

    log: str
    episode_id: str | None
    what: str
    before: str | None
    after: str | None
    why: str


@dataclass(frozen=True)
class Confirmation:
    """A review that is new in B, with the kinds of label that it left as they were."""

    log: str
    episode_id: str
    by: str
    kinds: list[str]


@dataclass(frozen=True)
class SettingChange:
    key: str
    before: Any
    after: Any


@dataclass(frozen=True)
class Diff:
    """From release A to release B."""

    a: str
    b: str
    same_digest: bool
    added: list[Change]
    removed: list[Change]
    labels: list[Change]
    confirmed: list[Confirmation]
    splits: list[Change]
    data: list[Change]
    profile: list[SettingChange]
    erased: list[str]
    """The logs that only one of the two held, and of which nothing but the hash is left."""


class _ReleaseView:
    def __init__(self, release: Release) -> None:
        self.release = release
        episodes = as_records(release.part("episodes"), Episode)
        self.episodes = {episode.episode_id: episode for episode in episodes}
        self.logs = {episode.log_id: episode.log for episode in episodes}
        self.labels = labels_by_episode(release.part("labels"))
        self._names = set(self.logs.values())

    @cached_property
    def _reasons(self) -> dict[str, str]:
        """Why something was left out, by episode id and by log id."""
        reasons = {}
        for part, prefix in ("excluded", ""), ("quarantined", "Quarantined: "):
            for row in self.release.part(part).to_pylist():
                reasons[row["log_id"]] = reasons[row["episode_id"]] = prefix + row["reason"]
        return reasons

    @cached_property
    def _lineages(self) -> dict[str, pa.Table]:
        return by_log(self.release.part("logs"))

    def weights(self, log_id: str) -> str:
        """Those with which a log's cameras were embedded."""
        cameras = embedded_cameras(self._lineages[log_id])
        return next((camera.weights for camera in cameras if not camera.why_not), "none")

    def why_lacks(self, episode: Episode) -> str:
        pin = self.release.pin
        if reason := self._reasons.get(episode.episode_id):
            return f"Left out of {pin}. {reason}"
        if episode.log_id in self.logs:
            return f"{pin} cuts or trims this log at other times."
        if reason := self._reasons.get(episode.log_id):
            return f"Its log is left out of {pin}. {reason}"
        if episode.log in self._names:
            return f"In {pin} the log of this name has other content."
        return f"Its log was not among those that {pin} was made from."


def compare(a: Release, b: Release) -> Diff:
    old, new = _ReleaseView(a), _ReleaseView(b)
    settings = _setting_changes(a.profile, b.profile)
    pairs = [(was, new.episodes[key]) for key, was in old.episodes.items() if key in new.episodes]
    relabelled = {
        episode: changes_between(old.labels[episode.episode_id], new.labels[episode.episode_id])
        for _, episode in pairs
        if old.labels[episode.episode_id] != new.labels[episode.episode_id]
    }
    for key in (key for key in new.episodes if key not in old.episodes):
        # A clip brings its verdicts with it, and these are reviews all the same.
        if verdicts := list(filter(is_at_robot, new.labels[key])):
            relabelled[new.episodes[key]] = changes_between([], verdicts)
    return Diff(
        a=a.pin,
        b=b.pin,
        same_digest=a.digest == b.digest,
        added=list(_missing_from(old, new)),
        removed=[replace(gone, before=gone.after, after=None) for gone in _missing_from(new, old)],
        labels=[change for pair in relabelled.items() for change in _label_changes(*pair)],
        confirmed=[
            Confirmation(episode.log, episode.episode_id, found.review.value, found.confirmed)
            for episode, found in relabelled.items()
            if found.review and found.confirmed
        ],
        splits=[change for pair in pairs for change in _split_changes(*pair)],
        data=list(_data_changes(old, new, [setting.key for setting in settings])),
        profile=settings,
        erased=sorted(a.manifest.erased.keys() ^ b.manifest.erased.keys()),
    )


def _missing_from(view: _ReleaseView, other: _ReleaseView) -> Iterator[Change]:
    """The episodes that only the other release has, each as a change that adds it."""
    for key, episode in other.episodes.items():
        if key not in view.episodes:
            yield Change(episode.log, key, "episode", None, episode.split, view.why_lacks(episode))


def _setting_changes(a: Profile, b: Profile) -> list[SettingChange]:
    """A stream that only one of the two lists has the defaults in the other."""

    def settings(profile: Profile) -> dict[str, Any]:
        streams = {name: profile.stream(name) for name in {*a.streams, *b.streams}}
        whole = profile.model_copy(update={"streams": streams})
        return dict(_flatten(whole.model_dump(mode="json")))

    old, new = settings(a), settings(b)
    keys = (key for key in sorted({*old, *new}) if old.get(key) != new.get(key))
    return [SettingChange(key, old.get(key), new.get(key)) for key in keys]


def _flatten(settings: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in settings.items():
        if isinstance(value, dict):
            yield from _flatten(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def _label_changes(episode: Episode, found: LabelChanges) -> Iterator[Change]:
    for change in found.changed:
        before, after = (
            ", ".join(describe(label, episode.span_ns) for label in labels) or None
            for labels in (change.removed, change.added)
        )
        yield Change(episode.log, episode.episode_id, change.kind, before, after, change.why)


def _split_changes(old: Episode, new: Episode) -> Iterator[Change]:
    """A group that nobody named is called after a hash, and a new hash alone is no change."""
    is_renamed = (
        old.split == new.split and old.group.startswith(UNSTATED) and new.group.startswith(UNSTATED)
    )
    if old.group != new.group and not is_renamed:
        why = "Its group label or the grouping changed, and the split follows the group."
    elif old.split != new.split:
        why = "A split label, or the first source of a merge, gives its group this split."
    else:
        return
    before, after = (f"{episode.split} (group {episode.group})" for episode in (old, new))
    yield Change(new.log, new.episode_id, "split", before, after, why)


def _data_changes(a: _ReleaseView, b: _ReleaseView, keys: Sequence[str]) -> Iterator[Change]:
    """`keys` are the settings of the profile that differ."""
    for log_id in filter(a.logs.__contains__, b.logs):
        old = {file.table: file.row_hash for file in a.release.files[log_id]}
        new = {file.table: file.row_hash for file in b.release.files[log_id]}
        for table in dict.fromkeys([*SECTIONS_BEHIND, *old, *new]):
            before, after = (set(own.get(table, "").split(KEYLESS)) for own in (old, new))
            if before.isdisjoint(after):
                why = _why_data_differs(table, keys, a.release, b.release)
                if table == EMBEDDINGS.name:
                    why = _why_embeddings_differ(log_id, a, b) or why
                yield Change(b.logs[log_id], None, table, old.get(table), new.get(table), why)


def _why_embeddings_differ(log_id: str, a: _ReleaseView, b: _ReleaseView) -> str | None:
    """The profile does not show that a folder has other weights, or that a download failed."""
    before, after = (view.weights(log_id) for view in (a, b))
    return None if before == after else f"The weights were {before}, and are {after}."


def _why_data_differs(table: str, keys: Sequence[str], a: Release, b: Release) -> str:
    sections = SECTIONS_BEHIND.get(table, ())
    if behind := [key for key in keys if key.partition(".")[0] in sections]:
        return f"The profile changed: {', '.join(behind)}."
    if changed := set(a.manifest.plugins) ^ set(b.manifest.plugins):
        return f"Plug-ins changed: {', '.join(sorted({code.name for code in changed}))}."
    return NEW_CODE if sections else NEW_INPUT

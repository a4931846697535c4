"""What differs between two releases, and why."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from regrasp.core.labels.precedence import OF_A_FAILURE, RANK
from regrasp.core.records import Episode, Label, LabelSource
from regrasp.core.units import NS_PER_S
from regrasp.profile.schema import Profile
from regrasp.storage.release import Release
from regrasp.storage.rows import as_records, labels_by_episode

SOURCES = {
    "rule": "The rules' labels",
    "model": "The labeller's labels",
    "import": "Imported labels",
    "review": "Reviews",
}
NEW_CODE = "Another version of regrasp, or another detector, made it."
NEW_INPUT = "The step that writes this table had other inputs or settings."

# The sections of a profile that decide what each table holds of a log.
SECTIONS_BEHIND = {
    "streams": ("logs", "privacy"),
    "samples": ("logs", "privacy"),
    "clocks": ("align", "streams"),
    "signals": ("logs", "align", "streams", "labels", "episodes"),
    "media": ("privacy", "streams"),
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

    @cached_property
    def _reasons(self) -> dict[str, str]:
        """Why something was left out, by episode id and by log id."""
        reasons = {}
        for part, prefix in ("excluded", ""), ("quarantined", "Quarantined: "):
            for row in self.release.part(part).to_pylist():
                reason = prefix + row["reason"]
                reasons[row["log_id"]] = reasons[row["episode_id"]] = reason
        return reasons

    @cached_property
    def _names(self) -> set[str]:
        return set(self.logs.values())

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
    pairs = [
        (episode, new.episodes[key]) for key, episode in old.episodes.items() if key in new.episodes
    ]
    return Diff(
        a=a.pin,
        b=b.pin,
        same_digest=a.digest == b.digest,
        added=[
            Change(episode.log, key, "episode", None, episode.split, old.why_lacks(episode))
            for key, episode in new.episodes.items()
            if key not in old.episodes
        ],
        removed=[
            Change(episode.log, key, "episode", episode.split, None, new.why_lacks(episode))
            for key, episode in old.episodes.items()
            if key not in new.episodes
        ],
        labels=[change for _, episode in pairs for change in _label_changes(episode, old, new)],
        splits=[change for pair in pairs for change in _split_changes(*pair)],
        data=list(_data_changes(old, new, settings)),
        profile=settings,
        erased=sorted(a.manifest.erased.keys() ^ b.manifest.erased.keys()),
    )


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


def _label_changes(episode: Episode, a: _ReleaseView, b: _ReleaseView) -> Iterator[Change]:
    old, new = a.labels[episode.episode_id], b.labels[episode.episode_id]
    removed: defaultdict[str, list[Label]] = defaultdict(list)
    added: defaultdict[str, list[Label]] = defaultdict(list)
    for labels, others, by_kind in (old, set(new), removed), (new, set(old), added):
        for label in labels:
            if label not in others:
                by_kind[label.kind].append(label)
    for kind in sorted({*removed, *added}):
        before, after = _describe(removed[kind], episode), _describe(added[kind], episode)
        why = _why_relabelled(
            removed[kind], added[kind], _source_in_force(kind, old), _source_in_force(kind, new)
        )
        yield Change(episode.log, episode.episode_id, kind, before, after, why)


def _source_in_force(kind: str, labels: Sequence[Label]) -> LabelSource | None:
    """The source that has precedence for a kind of label. A failure's details go with it."""
    kinds = (kind, "failure") if kind in OF_A_FAILURE else (kind,)
    sources = [label.source for label in labels if label.kind in kinds]
    return max(sources, key=RANK.__getitem__, default=None)


def _why_relabelled(
    removed: Sequence[Label],
    added: Sequence[Label],
    old: LabelSource | None,
    new: LabelSource | None,
) -> str:
    if old and new and RANK[new] > RANK[old]:
        return f"{SOURCES[new]} now overrule {SOURCES[old].lower()}."
    if old and old != new:
        return f"{SOURCES[old]} no longer state it."
    source = SOURCES[(*added, *removed)[0].source]
    if removed and added and removed[0].version != added[0].version:
        return f'{source} changed, from version "{removed[0].version}" to "{added[0].version}".'
    return f"{source} changed."


def _describe(labels: Sequence[Label], episode: Episode) -> str | None:
    """Each label's value, with its seconds into the episode unless it is about all of it."""
    spelled = []
    for label in labels:
        span = label.start_ns or 0, label.end_ns or 0
        seconds = dict.fromkeys(f"{(time_ns - episode.start_ns) / NS_PER_S:g}" for time_ns in span)
        is_whole = span == (episode.start_ns, episode.end_ns)
        spelled.append(label.value if is_whole else f"{label.value} at {' to '.join(seconds)} s")
    return ", ".join(spelled) or None


def _split_changes(old: Episode, new: Episode) -> Iterator[Change]:
    if old.group != new.group:
        why = "Its group label or the grouping changed, and the split follows the group."
    elif old.split != new.split:
        why = "A split label, or the first source of a merge, gives its group this split."
    else:
        return
    before, after = (f"{episode.split} (group {episode.group})" for episode in (old, new))
    yield Change(new.log, new.episode_id, "split", before, after, why)


def _data_changes(
    old: _ReleaseView, new: _ReleaseView, settings: Sequence[SettingChange]
) -> Iterator[Change]:
    for log_id in filter(old.logs.__contains__, new.logs):
        before, after = (
            {file.table: file.row_hash for file in side.release.files[log_id]}
            for side in (old, new)
        )
        for table in dict.fromkeys([*SECTIONS_BEHIND, *before, *after]):
            if before.get(table) != after.get(table):
                sections = SECTIONS_BEHIND.get(table, ())
                keys = [
                    change.key for change in settings if change.key.partition(".")[0] in sections
                ]
                why = _why_data_differs(keys, old.release, new.release, has_sections=bool(sections))
                yield Change(
                    new.logs[log_id], None, table, before.get(table), after.get(table), why
                )


def _why_data_differs(keys: Sequence[str], a: Release, b: Release, *, has_sections: bool) -> str:
    if keys:
        return f"The profile changed: {', '.join(keys)}."
    if changed := set(a.manifest.plugins) ^ set(b.manifest.plugins):
        return f"Plug-ins changed: {', '.join(sorted({code.name for code in changed}))}."
    return NEW_CODE if has_sections else NEW_INPUT

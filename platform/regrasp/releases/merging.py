"""Bring the episodes of several releases together, with their splits kept apart."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from regrasp.align.grouping import UNSTATED, EpisodeSpan, LogIdentity, choose_grouping, in_shifts
from regrasp.align.splits import Assignments, assign_splits
from regrasp.check.leakage import find_leaks, shared_with_other_splits
from regrasp.core.records import Episode, Label, Split
from regrasp.core.series import Span, overlaps
from regrasp.ingest.copies.signature import Twins
from regrasp.profile.split import SplitSettings
from regrasp.storage.release import Release
from regrasp.storage.rows import as_records, labels_by_episode, without

AGAINST_ITS_LABEL = "Its group is in another split than its `split` label says."


@dataclass(frozen=True)
class MergedEpisode:
    """An episode of a source, with the reason if it is left out."""

    episode: Episode
    labels: Sequence[Label]
    why_not: str | None = None

    @property
    def attempt(self) -> EpisodeSpan:
        episode = self.episode
        return EpisodeSpan.of(episode.log_id, episode.start_ns, episode.end_ns, self.labels)


def merge(sources: Sequence[Release], twins: Twins) -> list[MergedEpisode]:
    """No recorded second comes twice, and no group is in two splits: the first source decides."""
    candidates = list(_first_come(sources, twins))
    kept = [each for each in candidates if not each.why_not]
    regrouped = _by_day(kept, sources[0].profile.split)
    return [replace(x, episode=regrouped.get(x.episode.episode_id, x.episode)) for x in candidates]


def without_leaks(
    candidates: Sequence[MergedEpisode],
    twins: Twins,
    settings: SplitSettings,
    owners: Mapping[str, str],
) -> list[MergedEpisode]:
    """Leave out what would still tie two splits together. Each profile is a robot of its own."""
    kept = [each for each in candidates if not each.why_not]
    episodes = [each.episode for each in kept]
    labels = {each.episode.episode_id: each.labels for each in kept}
    reasons = find_leaks(episodes, labels, twins, settings.by, owners)
    for episode, shared_ns in shared_with_other_splits(episodes):
        if shared_ns:
            reasons[episode.episode_id] = "An episode of another split covers the same time."
    return [replace(x, why_not=x.why_not or reasons.get(x.episode.episode_id)) for x in candidates]


def _first_come(sources: Sequence[Release], twins: Twins) -> Iterator[MergedEpisode]:
    splits: dict[str, Split] = {}
    taken: defaultdict[str, list[Span]] = defaultdict(list)
    ids: set[str] = set()
    for source in sources:
        labels = labels_by_episode(source.part("labels"))
        episodes = as_records(without(source.part("episodes"), "episode_id", ids), Episode)
        for each in episodes:
            copies = (each.log_id, *twins.get(each.log_id, ()))
            is_taken = any(overlaps((each.start_ns, each.end_ns), taken[copy]) for copy in copies)
            why_not = "An episode of an earlier source covers the same time." if is_taken else None
            split = splits.setdefault(each.group, each.split)
            candidate = MergedEpisode(replace(each, split=split), labels[each.episode_id], why_not)
            if candidate.attempt.split not in (None, split):
                candidate = MergedEpisode(each, candidate.labels, why_not or AGAINST_ITS_LABEL)
            yield candidate
        for each in episodes:
            taken[each.log_id].append((each.start_ns, each.end_ns))
            ids.add(each.episode_id)


def _by_day(candidates: Sequence[MergedEpisode], settings: SplitSettings) -> dict[str, Episode]:
    """Sources that were split by log are split by day once they have enough days together."""
    if (settings.by or choose_grouping(in_shifts([x.attempt for x in candidates]))) != "day":
        return {}
    attempts, splits = [], {}
    for each in candidates:
        attempt, episode = each.attempt, each.episode
        if attempt.is_placed or not attempt.day or not episode.group.startswith(UNSTATED):
            attempt = replace(attempt, group=episode.group, split=episode.split)
            splits[episode.group] = episode.split
        attempts.append(attempt)
    episodes = [each.episode for each in candidates]
    recordings = {each.log_id: LogIdentity(each.log, each.log_id) for each in episodes}
    earlier = Assignments("day", splits).including(episodes)
    regrouped, _ = assign_splits(attempts, recordings, settings, earlier)
    return {each.episode_id: each for each in regrouped}

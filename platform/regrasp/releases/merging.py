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
from regrasp.profile.align import SplitSettings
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
    """The sources' episodes without duplicates. The first source decides each group's split."""
    candidates = list(_first_source_wins(sources, twins))
    kept = [candidate for candidate in candidates if not candidate.why_not]
    regrouped = _by_day(kept, sources[0].profile.split)
    return [
        replace(candidate, episode=regrouped.get(candidate.episode.episode_id, candidate.episode))
        for candidate in candidates
    ]


def without_leaks(
    candidates: Sequence[MergedEpisode],
    twins: Twins,
    settings: SplitSettings,
    owners: Mapping[str, str],
) -> list[MergedEpisode]:
    """Leave out episodes that would leak between splits. Each profile counts as its own robot."""
    kept = [candidate for candidate in candidates if not candidate.why_not]
    episodes = [candidate.episode for candidate in kept]
    labels = {candidate.episode.episode_id: candidate.labels for candidate in kept}
    reasons = find_leaks(episodes, labels, twins, settings.by, owners)
    for episode, shared_ns in shared_with_other_splits(episodes):
        if shared_ns:
            reasons[episode.episode_id] = "An episode of another split covers the same time."
    return [
        replace(candidate, why_not=candidate.why_not or reasons.get(candidate.episode.episode_id))
        for candidate in candidates
    ]


def _first_source_wins(sources: Sequence[Release], twins: Twins) -> Iterator[MergedEpisode]:
    splits: dict[str, Split] = {}
    taken: defaultdict[str, list[Span]] = defaultdict(list)
    ids: set[str] = set()
    for source in sources:
        labels = labels_by_episode(source.part("labels"))
        episodes = as_records(without(source.part("episodes"), "episode_id", ids), Episode)
        for episode in episodes:
            copies = (episode.log_id, *twins.get(episode.log_id, ()))
            is_taken = any(
                overlaps((episode.start_ns, episode.end_ns), taken[copy]) for copy in copies
            )
            why_not = "An episode of an earlier source covers the same time." if is_taken else None
            split = splits.setdefault(episode.group, episode.split)
            candidate = MergedEpisode(
                replace(episode, split=split), labels[episode.episode_id], why_not
            )
            if candidate.attempt.split not in (None, split):
                candidate = MergedEpisode(episode, candidate.labels, why_not or AGAINST_ITS_LABEL)
            yield candidate
        for episode in episodes:
            taken[episode.log_id].append((episode.start_ns, episode.end_ns))
            ids.add(episode.episode_id)


def _by_day(candidates: Sequence[MergedEpisode], settings: SplitSettings) -> dict[str, Episode]:
    """Sources that were split by log are split by day once they have enough days together."""
    if (
        settings.by or choose_grouping(in_shifts([candidate.attempt for candidate in candidates]))
    ) != "day":
        return {}
    attempts, splits = [], {}
    for candidate in candidates:
        attempt, episode = candidate.attempt, candidate.episode
        if attempt.is_placed or not attempt.day or not episode.group.startswith(UNSTATED):
            attempt = replace(attempt, group=episode.group, split=episode.split)
            splits[episode.group] = episode.split
        attempts.append(attempt)
    episodes = [candidate.episode for candidate in candidates]
    recordings = {episode.log_id: LogIdentity(episode.log, episode.log_id) for episode in episodes}
    earlier = Assignments("day", splits).including(episodes)
    regrouped, _ = assign_splits(attempts, recordings, settings, earlier)
    return {episode.episode_id: episode for episode in regrouped}

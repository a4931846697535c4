"""Which episodes of one release a model has seen, by having learned from another.

Ids and names alone do not tell: logs are copied, cut anew and trimmed, and groups are renamed.
"""

from bisect import bisect_left
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from enum import Enum
from operator import attrgetter, itemgetter

from regrasp.align.grouping import UNSTATED, WALL_CLOCK_NS, day_of
from regrasp.check.leakage import find_leaks
from regrasp.core.records import Episode, group_by
from regrasp.core.series import merge
from regrasp.ingest.copies.history import signatures_of
from regrasp.ingest.copies.signature import SAME_TIME_NS, find_overlaps
from regrasp.models.examples import LEARNING_SPLITS
from regrasp.storage.release import Release
from regrasp.storage.rows import among, as_records, labels_by_episode

PLACING_KINDS = ("group", "split", "robot")


class Seen(Enum):
    """How a model has seen some episodes, the most direct way first. `{}` is the model."""

    LEARNED = "{} learned from them."
    RECORDING = "{} learned from the same recording, in a copy or cut at other times."
    TIME = "{} learned from another log that the robot recorded at the same time."
    GROUP = "{} learned from others of their group."


class Recordings:
    """Knows which logs of some releases hold the same recording, or a part of it."""

    def __init__(self, releases: Iterable[Release]) -> None:
        self._signatures = signatures_of(releases)
        self._twins = find_overlaps(self._signatures)

    def shared(
        self, episodes: Iterable[Episode], others: Iterable[Episode], divided: Collection[str]
    ) -> set[str]:
        """The ids of the episodes that may share some recorded time with the others.

        One of the others stands for its whole log, unless that is among the `divided`. Then time
        decides, but not for a copy on another clock.
        """
        by_log = group_by(others, attrgetter("log_id"))
        spans = {key: merge((own.span_ns for own in of_log), 0) for key, of_log in by_log.items()}

        def meets(episode: Episode, log_id: str) -> bool:
            if log_id not in divided or not self._have_one_clock(episode.log_id, log_id):
                return True
            earlier = bisect_left(spans[log_id], episode.end_ns, key=itemgetter(0))
            return earlier > 0 and spans[log_id][earlier - 1][1] > episode.start_ns

        return {
            episode.episode_id
            for episode in episodes
            for log_id in (episode.log_id, *self._twins.get(episode.log_id, ()))
            if log_id in spans and meets(episode, log_id)
        }

    def _have_one_clock(self, log_id: str, twin: str) -> bool:
        """So has a log that grew. Clocks that count from zero all begin alike."""
        if log_id == twin or self._signatures[log_id].has_times_of(self._signatures[twin]):
            return True
        own_ns, other_ns = (self._signatures[key].span_ns[0] for key in (log_id, twin))
        return own_ns >= WALL_CLOCK_NS and abs(own_ns - other_ns) <= SAME_TIME_NS


def episodes_of(release: Release, part: str = "episodes") -> list[Episode]:
    return as_records(release.part(part), Episode)


def seen_in(release: Release, learned_from: Release, recordings: Recordings) -> dict[str, Seen]:
    """By id, the episodes of a release that cannot score a model that learned from another."""
    own = episodes_of(learned_from)
    learned = [episode for episode in own if episode.split in LEARNING_SPLITS]
    ids = {episode.episode_id for episode in learned}
    if release.pin == learned_from.pin:
        return dict.fromkeys(ids, Seen.LEARNED)
    episodes = episodes_of(release)
    divided = {episode.log_id for episode in own if episode.split not in LEARNING_SPLITS}
    shared = recordings.shared(episodes, learned, divided)
    seen = dict.fromkeys(shared, Seen.RECORDING)
    seen |= {episode.episode_id: Seen.LEARNED for episode in episodes if episode.episode_id in ids}
    # The checks of the model's own release have judged the times and the days of its logs.
    unseen = (episode for episode in episodes if episode.episode_id not in seen)
    foreign = [episode for episode in unseen if episode.log_id not in learned_from.files]
    seen |= dict.fromkeys(_at_the_same_time(foreign, release, learned, learned_from), Seen.TIME)
    groups = {episode.group for episode in learned}
    ungrouped = [episode for episode in foreign if episode.group.startswith(UNSTATED)]
    groups |= {episode.group for episode in ungrouped if day_of(episode.start_ns) in groups}
    groups |= {episode.group for episode in episodes if episode.episode_id in seen}
    return {
        episode.episode_id: Seen.GROUP for episode in episodes if episode.group in groups
    } | seen


def _at_the_same_time(
    episodes: Sequence[Episode], release: Release, learned: Sequence[Episode], learned_from: Release
) -> Collection[str]:
    """The ids of those that the check of leakage would not let one release hold out."""
    if not episodes:
        return ()
    labels = labels_by_episode(among(release.part("labels"), "kind", PLACING_KINDS))
    labels |= labels_by_episode(among(learned_from.part("labels"), "kind", PLACING_KINDS))
    robots = {
        log_id: files[0].owner or source.folder.name
        for source in (release, learned_from)
        for log_id, files in source.files.items()
    }
    together = [replace(episode, split="train") for episode in learned]
    together += [replace(episode, split="test") for episode in episodes]
    return find_leaks(together, labels, {}, "log", robots)

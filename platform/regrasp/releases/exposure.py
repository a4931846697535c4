"""Train-test overlap across releases: the groups that another release's model has seen."""

from collections import defaultdict
from collections.abc import Collection

from regrasp.core.records import Episode
from regrasp.core.series import overlaps
from regrasp.ingest.copies.history import signatures_of
from regrasp.ingest.copies.signature import find_twins
from regrasp.storage.release import Release
from regrasp.storage.rows import among, as_records


def groups_met(release: Release, learned_from: Release, splits: Collection[str]) -> set[str]:
    """The groups of a release that share a name or a recording with some splits of another.

    Groups are renamed and merged as a profile grows, so their names alone do not tell.
    """
    learned = as_records(among(learned_from.part("episodes"), "split", splits), Episode)
    spans = defaultdict(list)
    for episode in learned:
        spans[episode.log_id].append((episode.start_ns, episode.end_ns))
    twins = find_twins(signatures_of([release, learned_from]))

    def was_learned(episode: Episode) -> bool:
        if episode.log_id in learned_from.files:
            return overlaps((episode.start_ns + 1, episode.end_ns - 1), spans[episode.log_id])
        return any(spans[twin] for twin in twins.get(episode.log_id, ()))

    episodes = as_records(release.part("episodes"), Episode)
    return {episode.group for episode in (*learned, *filter(was_learned, episodes))}

"""What a release's own episodes cover, whether a run or a recipe made it."""

from regrasp.check.coverage import Coverage, measure_coverage
from regrasp.core.records import Episode, Label
from regrasp.storage.release import Release
from regrasp.storage.rows import as_records, labels_by_episode

ROBOT = "robot"


def coverage_of(release: Release) -> Coverage:
    """In a merge, an episode's robot is its profile unless a label says otherwise."""
    labels = labels_by_episode(release.part("labels"))
    episodes = as_records(release.part("episodes"), Episode)
    for episode in episodes if len(release.manifest.source_profiles) > 1 else ():
        own, owner = labels[episode.episode_id], release.files[episode.log_id][0].owner
        if owner and all(label.kind != ROBOT for label in own):
            own.append(Label(ROBOT, owner))
    labelled = [(episode, labels[episode.episode_id]) for episode in episodes]
    return measure_coverage(labelled, release.profile)

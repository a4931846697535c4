"""The domain gap between two releases' cameras, from their embeddings."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from regrasp.core.arrays import Float32Array
from regrasp.core.records import Episode
from regrasp.core.robust import FEWEST_FOR_USUAL
from regrasp.embed.views import UsualView, ViewChange, view_of
from regrasp.storage.embeddings import embedded_streams, read_embeddings
from regrasp.storage.release import Release
from regrasp.storage.rows import as_records

MOST_EPISODES = 64


@dataclass(frozen=True)
class CameraGap:
    """One camera in both releases. `change` is None if they cannot be compared."""

    camera: str
    counterpart: str
    verdict: str
    change: ViewChange | None = None


def camera_gaps(a: Release, b: Release, renames: Mapping[str, str]) -> list[CameraGap]:
    """For each camera that A has embeddings of. `renames` maps a stream of A to B's name."""
    gaps, theirs = [], _views(b)
    for (camera, weights), views in sorted(_views(a).items()):
        counterpart, change = renames.get(camera, camera), None
        if (counterpart, weights) not in theirs:
            verdict = "has no embeddings of the same weights"
        elif len(views) < FEWEST_FOR_USUAL:
            verdict = f"is not judged, as {a.pin} has fewer than {FEWEST_FOR_USUAL} episodes of it"
        else:
            change = UsualView(np.stack(views)).compare(np.stack(theirs[counterpart, weights]))
            verdict = change.what or "shows the same scene from the same place"
        gaps.append(CameraGap(camera, counterpart, verdict, change))
    return gaps


def _views(release: Release) -> dict[tuple[str, str], list[Float32Array]]:
    """Of a sample of the episodes, by camera and the hash of the weights."""
    episodes, lake = as_records(release.part("episodes"), Episode), release.folder.lake
    views = defaultdict(list)
    for episode in episodes[:: len(episodes) // MOST_EPISODES + 1]:
        files = release.files[episode.log_id]
        for stream in embedded_streams(lake, files):
            if embeddings := read_embeddings(lake, files, stream, *episode.span_ns):
                views[stream, embeddings.weights_sha256].append(view_of(embeddings))
    return dict(views)

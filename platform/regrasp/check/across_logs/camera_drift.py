"""Camera drift: from some episode on, a camera has moved, is lit otherwise or sees another scene.

The episodes are taken in order. The first few show what is usual, and each run of the next few is
compared with that. A change begins a new set-up, and a return to an earlier one is not reported.
Backbones are trained to ignore lighting, so that is judged by the frames' brightness.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from regrasp.check.dataset import CheckedDataset, Located, split_by
from regrasp.core.arrays import Float32Array, Float64Array
from regrasp.core.records import Finding
from regrasp.core.robust import FEWEST_FOR_USUAL, usual
from regrasp.embed.views import MOVED, UsualView
from regrasp_runtime.image_figures import CELLS

KIND = "camera_drift"
LASTING_EPISODES, FEWEST_LASTING = 15, 3
"""A change shows in the median of this many episodes in a row, or of the fewer that come last."""
MOST_USUAL_EPISODES, STRIDE = 64, 5
"""Once this many have shown what is usual, runs of episodes begin only every few."""
MOST_CHANGES = 8
LIGHTING_FACTOR, LIGHTING_SIGMAS = 1.25, 4


@dataclass(frozen=True)
class CameraChange:
    """A lasting change in what a camera shows."""

    stream: str
    episode_id: str
    """The first that shows it."""
    what: str
    """What is said of the camera, such as "has moved"."""
    value: float


@dataclass(frozen=True)
class _Episodes:
    """One camera's episodes in order. A brightness that is not known is NaN."""

    views: Float32Array
    brightness: Float64Array

    def __len__(self) -> int:
        return len(self.views)

    def __getitem__(self, part: slice) -> "_Episodes":
        return _Episodes(self.views[part], self.brightness[part])


class _SetUp:
    """A camera's place, scene and lighting, as its first episodes show them."""

    def __init__(self, episodes: _Episodes) -> None:
        self._view = UsualView(episodes.views)
        self._brightness, self._spread = map(float, usual(episodes.brightness))

    def change_in(self, episodes: _Episodes) -> tuple[str, float] | None:
        change = self._view.compare(episodes.views)
        if change.what:
            return change.what, change.motion if change.what == MOVED else change.similarity
        before, now = self._brightness, float(np.median(episodes.brightness))
        is_notable = max(before, now) > LIGHTING_FACTOR * min(before, now) > 0
        if is_notable and abs(now - before) > LIGHTING_SIGMAS * self._spread:
            return f"has other lighting, at {now / before:.0%} of its brightness", now / before
        return None


def find_camera_drift(dataset: CheckedDataset) -> Iterator[Located]:
    """A finding for each change, on the first episode that shows it."""
    if (views := dataset.curated.views) is None or not len(views):
        return
    for change in camera_changes(views, dataset.curated.figures, list(dataset.episodes)):
        message = (
            f"From this episode on, {change.stream} {change.what}. A model that learned from the "
            "earlier episodes may misjudge it. Restore the set-up, or record enough of the new one."
        )
        finding = Finding(KIND, "warning", message, change.stream, value=change.value)
        yield dataset.locate(change.episode_id, finding)


def camera_changes(
    views: pa.Table, figures: pa.Table, episode_ids: Sequence[str]
) -> Iterator[CameraChange]:
    """Each camera's changes within some episodes, which are taken in the order given."""
    ranks = pc.index_in(views["episode_id"], pa.array(episode_ids, pa.string()))
    in_order = views.append_column("rank", ranks).drop_null().sort_by("rank")
    for own in split_by(in_order, "stream"):
        stream = own["stream"][0].as_py()
        lit = figures.filter((pc.field("stream") == stream) & (pc.field("channel") == "brightness"))
        brightness = lit["mean"].take(pc.index_in(own["episode_id"], lit["episode_id"])).to_numpy()
        flat = pc.list_flatten(own["view"]).to_numpy()
        episodes = _Episodes(flat.reshape(len(own), len(CELLS), -1), brightness)
        for place, what, value in _changes(episodes):
            yield CameraChange(stream, own["episode_id"][place].as_py(), what, value)


def _changes(episodes: _Episodes) -> Iterator[tuple[int, str, float]]:
    """Each change's place among the episodes, its kind and its measure."""
    earlier: list[_SetUp] = []
    start = 0
    while found := _first_change(episodes[start:], earlier):
        set_up, place, (what, value) = found
        earlier.append(set_up)
        start += place
        if len(earlier) == MOST_CHANGES:
            yield start, f"{what}, and changes so often that no later change is looked for", value
            return
        yield start, what, value


def _first_change(
    episodes: _Episodes, earlier: Sequence[_SetUp]
) -> tuple[_SetUp, int, tuple[str, float]] | None:
    """The set-up with which some episodes begin, and where and how they first leave all known."""
    last = len(episodes) - FEWEST_LASTING
    for place in range(FEWEST_FOR_USUAL, last + 1):
        if place <= MOST_USUAL_EPISODES:
            set_up = _SetUp(episodes[:place])
        elif (last - place) % STRIDE:
            continue
        following = episodes[place : place + LASTING_EPISODES]
        change = set_up.change_in(following)
        if change and all(known.change_in(following) for known in earlier):
            onset = _onset(set_up, following)
            return set_up, place + onset, set_up.change_in(following[onset:]) or change
    return None


def _onset(set_up: _SetUp, episodes: _Episodes) -> int:
    """The place from which the changed episodes outnumber the unchanged ones by most."""
    votes = [1 if set_up.change_in(episodes[at : at + 1]) else -1 for at in range(len(episodes))]
    return int(np.cumsum(votes[::-1])[::-1].argmax())

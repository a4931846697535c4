"""Carries detections from keyframes to the frames between them."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import count

from regrasp.core.arrays import Float32Array
from regrasp.deidentify.boxes import Detection, PixelBox
from regrasp.deidentify.motion import TrackingFrame

KEYFRAMES_BRIDGED = 1
"""A track outlives this many keyframes that miss it, forwards and backwards in time."""
SAME_THING_OVERLAP = 0.3
DRIFT_MARGIN = 0.06
"""A box that is not where it was detected grows by this share, as matching is coarse."""
MOMENTUM = 0.7


@dataclass
class _RecentFrame:
    view: TrackingFrame
    pan: tuple[float, float]
    detections: list[Detection]
    is_keyframe: bool = False


@dataclass
class _Track:
    seen: Detection
    seen_at: _RecentFrame
    patch: Float32Array
    box: PixelBox
    velocity: tuple[float, float] = (0, 0)
    misses: int = 0

    def follow(self, view: TrackingFrame, pan: tuple[float, float]) -> Detection:
        carried = self.box.moved(*pan)
        self.box = view.find(self.patch, carried.moved(*self.velocity))
        right, down = self.box.left - carried.left, self.box.top - carried.top
        self.velocity = (MOMENTUM * right, MOMENTUM * down)
        if self.box == self.seen.box:
            return self.seen
        return replace(self.seen, box=self.box.grown(DRIFT_MARGIN))


class Tracks:
    """What one camera has in view, and the recent frames through which it can be followed back."""

    def __init__(self) -> None:
        self._recent: deque[_RecentFrame] = deque()
        self._live: list[_Track] = []
        self._numbers = count(1)

    @property
    def newest(self) -> list[Detection]:
        """The detections in the newest frame. Later frames may add to this list."""
        return self._recent[-1].detections

    @property
    def boxes(self) -> list[PixelBox]:
        """Where the live tracks are in the newest frame."""
        return [track.box for track in self._live]

    def restart(self) -> None:
        """End all tracks, as the next frame has nothing in common with the last."""
        self._recent.clear()
        self._live.clear()

    def advance(self, view: TrackingFrame, pan: tuple[float, float]) -> None:
        """Add a frame, and follow each live track into it."""
        followed = [track.follow(view, pan) for track in self._live]
        self._live = [track for track in self._live if track.box.touches(view.frame)]
        self._recent.append(_RecentFrame(view, pan, followed))

    def add(self, found: Sequence[Detection]) -> None:
        """Take in what detectors found in the newest frame, and follow it back in time."""
        now, unclaimed = self._recent[-1], self._live
        for detection in sorted(found, key=lambda candidate: -candidate.score):
            earlier = _match(detection, unclaimed)
            unclaimed = [other for other in unclaimed if other is not earlier]
            number = earlier.seen.track if earlier else next(self._numbers)
            seen = replace(detection, track=number)
            track = _Track(seen, now, now.view.patch(seen.box), seen.box)
            now.detections.append(seen)
            self._follow_back(replace(track), until=earlier.seen_at if earlier else None)
            self._live = [*(other for other in self._live if other is not earlier), track]

    def count_misses(self, regions: Sequence[PixelBox]) -> None:
        """After every detector has run on these regions, end the tracks missed too often."""
        now = self._recent[-1]
        for track in self._live:
            was_sought = any(track.box.touches(region) for region in regions)
            track.misses += was_sought and track.seen_at is not now
        self._live = [track for track in self._live if track.misses <= KEYFRAMES_BRIDGED]
        now.is_keyframe = True
        while sum(recent.is_keyframe for recent in self._recent) > KEYFRAMES_BRIDGED + 1:
            self._recent.popleft()

    def _follow_back(self, track: _Track, until: _RecentFrame | None) -> None:
        later, *earlier = reversed(self._recent)
        keyframes = 0
        for recent in earlier:
            keyframes += recent.is_keyframe
            if recent is until or keyframes > KEYFRAMES_BRIDGED:
                return
            recent.detections.append(track.follow(recent.view, (-later.pan[0], -later.pan[1])))
            later = recent


def _match(detection: Detection, tracks: Sequence[_Track]) -> _Track | None:
    alike = (track for track in tracks if track.seen.kind == detection.kind)
    best = max(alike, key=lambda track: track.box.overlap(detection.box), default=None)
    return best if best and best.box.overlap(detection.box) >= SAME_THING_OVERLAP else None

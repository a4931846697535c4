"""Carries sightings from the frames that detectors looked at to the frames between."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import count

from regrasp.core.arrays import Float32Array
from regrasp.deidentify.boxes import Detection, PixelBox
from regrasp.deidentify.motion import TrackingFrame

LOOKS_BRIDGED = 1
"""A track outlives this many looks that miss it, forwards and backwards in time."""
SAME_THING_OVERLAP = 0.3
DRIFT_MARGIN = 0.06
"""A box that is not where it was detected grows by this share, as matching is coarse."""
MOMENTUM = 0.7


@dataclass
class _Moment:
    view: TrackingFrame
    pan: tuple[float, float]
    sightings: list[Detection]
    was_looked_at: bool = False


@dataclass
class _Track:
    seen: Detection
    seen_at: _Moment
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
        self._recent: deque[_Moment] = deque()
        self._live: list[_Track] = []
        self._numbers = count(1)

    @property
    def newest(self) -> list[Detection]:
        """The sightings in the newest frame. Later frames may add to this list."""
        return self._recent[-1].sightings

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
        self._recent.append(_Moment(view, pan, followed))

    def add(self, found: Sequence[Detection]) -> None:
        """Take in what detectors found in the newest frame, and follow it back in time."""
        now, unclaimed = self._recent[-1], self._live
        for sighting in sorted(found, key=lambda candidate: -candidate.score):
            earlier = _match(sighting, unclaimed)
            unclaimed = [other for other in unclaimed if other is not earlier]
            number = earlier.seen.track if earlier else next(self._numbers)
            seen = replace(sighting, track=number)
            track = _Track(seen, now, now.view.patch(seen.box), seen.box)
            now.sightings.append(seen)
            self._follow_back(replace(track), until=earlier.seen_at if earlier else None)
            self._live = [*(other for other in self._live if other is not earlier), track]

    def count_misses(self, regions: Sequence[PixelBox]) -> None:
        """After every detector has looked at these regions, end the tracks missed too often."""
        now = self._recent[-1]
        for track in self._live:
            was_sought = any(track.box.touches(region) for region in regions)
            track.misses += was_sought and track.seen_at is not now
        self._live = [track for track in self._live if track.misses <= LOOKS_BRIDGED]
        now.was_looked_at = True
        while sum(moment.was_looked_at for moment in self._recent) > LOOKS_BRIDGED + 1:
            self._recent.popleft()

    def _follow_back(self, track: _Track, until: _Moment | None) -> None:
        later, *earlier = reversed(self._recent)
        looks = 0
        for moment in earlier:
            looks += moment.was_looked_at
            if moment is until or looks > LOOKS_BRIDGED:
                return
            moment.sightings.append(track.follow(moment.view, (-later.pan[0], -later.pan[1])))
            later = moment


def _match(sighting: Detection, tracks: Sequence[_Track]) -> _Track | None:
    alike = (track for track in tracks if track.seen.kind == sighting.kind)
    best = max(alike, key=lambda track: track.box.overlap(sighting.box), default=None)
    return best if best and best.box.overlap(sighting.box) >= SAME_THING_OVERLAP else None

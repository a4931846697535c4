"""Decides on which frames and regions of a video the detectors run.

On a keyframe every detector runs on what has changed since they last saw it. One is due every few
frames, and on both sides of a cut. In between, tracks carry the detections, and the cheap detectors
run on whatever newly appeared, so that a face in a single frame is not skipped.
"""

import math
from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import count

import numpy as np
from scipy import ndimage

from regrasp.core.arrays import BoolArray, ByteArray, Float32Array
from regrasp.core.records import Frame
from regrasp.core.units import NS_PER_S
from regrasp.deidentify.detect import Detectors
from regrasp.deidentify.motion import CELL, TrackingFrame
from regrasp.deidentify.pictures import Detection, PixelBox, as_rgb8, merge_touching

MOST_FRAMES_BETWEEN_KEYFRAMES = 10
MOST_NS_BETWEEN_KEYFRAMES = NS_PER_S
MOST_PAN_BETWEEN_KEYFRAMES = 1 / 3
"""As a share of the shorter side, so that what a pan sweeps past is in two keyframes."""
CUT_SHARE = 0.2
"""A frame with this share of new cells is a cut."""
CONTEXT_CELLS = 2
WHOLE_FRAME_SHARE = 0.7
"""Crops that add up to more than this save too little."""

KEYFRAMES_BRIDGED = 1
"""A track outlives this many keyframes that miss it, forwards and backwards in time."""
SAME_THING_OVERLAP = 0.3
DRIFT_MARGIN = 0.06
"""A box that is not where it was detected grows by this share, as matching is coarse."""
MOMENTUM = 0.7


@dataclass(frozen=True)
class FrameDetections:
    """One frame without its pixels: when it came, its size, and what is to be masked in it."""

    time_ns: int
    frame: PixelBox
    detections: list[Detection]


def detect_in_video(frames: Iterable[Frame], detectors: Detectors) -> list[FrameDetections]:
    """What is personal in each frame of one camera. Only a few frames are held at a time."""
    tracks = Tracks()
    scene: _Scene | None = None
    detected: list[FrameDetections] = []
    for frame in frames:
        size = PixelBox.of_picture(frame.data.shape)
        if scene and scene.view.frame != size:
            scene.finish()
            scene = None
        if scene:
            scene.add_frame(as_rgb8(frame.data), frame.log_time_ns)
        elif size.area:
            scene = _Scene(as_rgb8(frame.data), frame.log_time_ns, detectors, tracks)
        detected.append(FrameDetections(frame.log_time_ns, size, tracks.newest if scene else []))
    if scene:
        scene.finish()
    return detected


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


class _Scene:
    """A run of frames of one size."""

    def __init__(
        self, picture: ByteArray, time_ns: int, detectors: Detectors, tracks: Tracks
    ) -> None:
        self._detectors, self._tracks = detectors, tracks
        self._picture, self._time_ns = picture, time_ns
        self._degrees: int | None = None
        self.view = TrackingFrame(picture)
        # What the detectors last saw in each cell, and how many more keyframes each cell is owed.
        self._seen = self.view.thumbnail.copy()
        self._owed = np.full([side // CELL for side in self._seen.shape], KEYFRAMES_BRIDGED + 1)
        tracks.restart()
        tracks.advance(self.view, (0, 0))
        self._detect_keyframe()

    def add_frame(self, picture: ByteArray, time_ns: int) -> None:
        view = TrackingFrame(picture)
        pan = view.pan_from(self.view)
        new = view.new_since(self.view, pan)
        is_cut = new.mean() > CUT_SHARE
        if is_cut:
            self.finish()
            pan = (0, 0)
        self.view, self._picture, self._time_ns = view, picture, time_ns
        self._frames_since_keyframe += 1
        self._pan_since_keyframe += math.hypot(*pan)
        self._tracks.advance(view, pan)
        if is_cut or self._is_keyframe_due():
            self._detect_keyframe()
        elif new.any():
            regions = self._regions(new, [])
            self._tracks.add(self._detectors.detect_quickly(picture, regions, self._degrees))

    def finish(self) -> None:
        """Make the newest frame a keyframe, as no later one will show the same scene."""
        if self._frames_since_keyframe:
            self._detect_keyframe()

    def _is_keyframe_due(self) -> bool:
        shorter_side = min(self.view.frame.width, self.view.frame.height)
        return (
            self._frames_since_keyframe >= MOST_FRAMES_BETWEEN_KEYFRAMES
            or self._time_ns - self._keyframe_ns >= MOST_NS_BETWEEN_KEYFRAMES
            or self._pan_since_keyframe >= MOST_PAN_BETWEEN_KEYFRAMES * shorter_side
        )

    def _detect_keyframe(self) -> None:
        changed = self.view.changed_from(self._seen)
        np.copyto(self._seen, self.view.thumbnail, where=changed.repeat(CELL, 0).repeat(CELL, 1))
        self._owed[changed] = KEYFRAMES_BRIDGED + 1
        regions = self._regions(self._owed > 0, self._tracks.boxes)
        self._owed = np.maximum(self._owed - 1, 0)
        if regions:
            seen = self._detectors.detect(self._picture, regions, self._degrees)
            if seen.upright_degrees is not None:
                self._degrees = seen.upright_degrees
            self._tracks.add(seen.detections)
        self._tracks.count_misses(regions)
        self._frames_since_keyframe, self._pan_since_keyframe = 0, 0.0
        self._keyframe_ns = self._time_ns

    def _regions(self, cells: BoolArray, tracked: list[PixelBox]) -> list[PixelBox]:
        """Crops around these cells that cut through none of the tracked boxes."""
        frame, cell_px = self.view.frame, self.view.cell_px
        groups = ndimage.find_objects(ndimage.label(cells)[0])
        boxes = (PixelBox(cols.start, rows.start, cols.stop, rows.stop) for rows, cols in groups)
        regions = [box.grown(pixels=CONTEXT_CELLS).scaled(cell_px, cell_px) for box in boxes]
        touched = [box for box in tracked if any(box.touches(region) for region in regions)]
        regions += [box.grown(pixels=cell_px) for box in touched]
        regions = merge_touching(region.within(frame) for region in regions)
        is_most = sum(region.area for region in regions) > WHOLE_FRAME_SHARE * frame.area
        return [frame] if is_most else [region for region in regions if region.area]


def _match(detection: Detection, tracks: Sequence[_Track]) -> _Track | None:
    alike = (track for track in tracks if track.seen.kind == detection.kind)
    best = max(alike, key=lambda track: track.box.overlap(detection.box), default=None)
    return best if best and best.box.overlap(detection.box) >= SAME_THING_OVERLAP else None

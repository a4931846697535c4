"""Decides on which frames and regions of a video the detectors run.

On a keyframe every detector runs on what has changed since they last saw it. One is due every few
frames, and on both sides of a cut. In between, tracks carry the detections, and the cheap detectors
run on whatever newly appeared, so that a face in a single frame is not skipped.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from regrasp.core.arrays import BoolArray, ByteArray
from regrasp.core.records import Frame
from regrasp.core.units import NS_PER_S
from regrasp.deidentify.boxes import Detection, PixelBox, merge_touching
from regrasp.deidentify.detect import Detectors
from regrasp.deidentify.motion import CELL, TrackingFrame
from regrasp.deidentify.pictures import as_rgb8
from regrasp.deidentify.tracks import KEYFRAMES_BRIDGED, Tracks

MOST_FRAMES_BETWEEN_KEYFRAMES = 10
MOST_NS_BETWEEN_KEYFRAMES = NS_PER_S
MOST_PAN_BETWEEN_KEYFRAMES = 1 / 3
"""As a share of the shorter side, so that what a pan sweeps past is in two keyframes."""
CUT_SHARE = 0.2
"""A frame with this share of new cells is a cut."""
CONTEXT_CELLS = 2
WHOLE_FRAME_SHARE = 0.7
"""Crops that add up to more than this save too little."""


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
            self._detect_new(new)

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
        self._frames_since_keyframe, self._pan_since_keyframe, self._keyframe_ns = (
            0,
            0.0,
            self._time_ns,
        )

    def _detect_new(self, new: BoolArray) -> None:
        regions = self._regions(new, [])
        self._tracks.add(self._detectors.detect_quickly(self._picture, regions, self._degrees))

    def _regions(self, cells: BoolArray, tracked: list[PixelBox]) -> list[PixelBox]:
        """Crops around these cells that cut through none of the tracked boxes."""
        frame, cell_px = self.view.frame, self.view.cell_px
        groups = ndimage.find_objects(ndimage.label(cells)[0])
        regions = [
            PixelBox.of_slices(*group).grown(pixels=CONTEXT_CELLS).scaled(cell_px, cell_px)
            for group in groups
        ]
        touched = [box for box in tracked if any(box.touches(region) for region in regions)]
        regions += [box.grown(pixels=cell_px) for box in touched]
        regions = merge_touching(region.within(frame) for region in regions)
        is_most = sum(region.area for region in regions) > WHOLE_FRAME_SHARE * frame.area
        return [frame] if is_most else [region for region in regions if region.area]

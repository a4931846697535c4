"""Decides on which frames and regions of a video the detectors run.

On a keyframe every detector runs on what has changed since they last saw it. One is due every
second, and on both sides of a cut. In between, tracks carry the detections, and the face detector
glances at what moves about eight times a second. Whatever appears from nowhere is looked at in that
very frame, so that a face in a single frame is not skipped. Text is sought wherever print has
come into view.

A live picture is shown before the next is known, so no track can be followed back into it. There
every frame gets a glance.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from regrasp.core.arrays import BoolArray, ByteArray
from regrasp.core.records import Frame
from regrasp.core.units import NS_PER_S
from regrasp.deidentify.detect import Angles, Detectors, PictureDetections
from regrasp.deidentify.faces import QUARTER_TURNS
from regrasp.deidentify.fresh_print import FreshPrint
from regrasp.deidentify.motion import CELL, TrackingFrame
from regrasp.deidentify.pictures import Detection, PixelBox, as_rgb8, merge_touching
from regrasp.deidentify.tracks import (
    KEYFRAMES_BRIDGED,
    MOST_FRAMES_HELD_BACK,
    FrameDetections,
    Tracks,
)


class Spacing(NamedTuple):
    """A look is due after some time, but with no fewer and no more frames between than these."""

    seconds: float
    least_frames: int
    most_frames: int


KEYFRAMES = Spacing(1, 15, MOST_FRAMES_HELD_BACK // (KEYFRAMES_BRIDGED + 1))
THOROUGH_KEYFRAMES = Spacing(0.95, 1, 10)
"""For a slow camera, and for strict, since no glance finds a head that looks away."""
SLOW_FRAME_NS = 190_000_000
GLANCES = Spacing(0.125, 2, 8)
GLANCES_PER_FULL_VIEW = 4
EVERY_FRAME = Spacing(0, 1, 1)
MOST_PAN_BETWEEN_KEYFRAMES = 0.6
"""As a share of the frame's side, so that what a pan sweeps past is in a keyframe."""
CUT_SHARE = 0.2
"""A frame with this share of new cells is a cut."""
CONTEXT_CELLS = 2
WHOLE_FRAME_SHARE = 0.7
"""Crops that add up to more than this save too little."""
SURPRISE_FRAMES_PER_S, MOST_SURPRISE_FRAMES = 0.15, 1.5
"""The area, in frames, of what is new that gets every angle. Beyond that, as when all is in
turmoil, it gets a glance."""
PRINT_FRAMES_PER_S, MOST_PRINT_FRAMES = 0.3, 2
"""The area, in frames, of fresh print in which text may be sought in vain between keyframes."""
LEAST_PATCH_CELLS, LEAST_NEW_TEXT_CELLS = 3, 8


def detect_in_video(frames: Iterable[Frame], detectors: Detectors) -> Iterator[FrameDetections]:
    """What is personal in each frame of one camera, `MOST_FRAMES_HELD_BACK` frames late at most."""
    tracks = Tracks()
    scene: _Scene | None = None
    for frame in frames:
        size = PixelBox.of_picture(frame.data.shape)
        if scene and scene.view.frame != size:
            scene.finish()
            yield from tracks.conclude(held_back=0)
            scene = None
        if scene:
            scene.add_frame(as_rgb8(frame.data), frame.log_time_ns)
            yield from tracks.conclude(MOST_FRAMES_HELD_BACK)
        elif size.area:
            scene = _Scene(as_rgb8(frame.data), frame.log_time_ns, detectors, tracks)
        else:
            yield FrameDetections(frame.log_time_ns, size, [])
    if scene:
        scene.finish()
    yield from tracks.conclude(held_back=0)


class LiveSearch:
    """What is personal in each frame of one camera, at once. The caller may skip frames."""

    def __init__(self, detectors: Detectors) -> None:
        self._detectors, self._tracks = detectors, Tracks()
        self._scene: _Scene | None = None

    def detect(self, frame: Frame) -> list[Detection]:
        picture = as_rgb8(frame.data)
        if self._scene and self._scene.view.frame == PixelBox.of_picture(picture.shape):
            self._scene.add_frame(picture, frame.log_time_ns)
        else:
            self._tracks = Tracks()
            self._scene = _LiveScene(picture, frame.log_time_ns, self._detectors, self._tracks)
        return self._tracks.conclude_newest().detections


@dataclass
class _LastLook:
    """When a kind of look was last taken, and how many frames have come since."""

    time_ns: int
    frames: int = 0

    def is_due(self, spacing: Spacing, time_ns: int) -> bool:
        elapsed_ns = abs(time_ns - self.time_ns)
        is_slow = elapsed_ns >= self.frames * SLOW_FRAME_NS
        is_time = elapsed_ns >= spacing.seconds * NS_PER_S
        has_frames = is_slow or self.frames >= spacing.least_frames
        return (is_time and has_frames) or self.frames >= spacing.most_frames


class _Scene:
    """A run of frames of one size."""

    _print: FreshPrint
    _glance_spacing, _glances_per_full_view = GLANCES, GLANCES_PER_FULL_VIEW

    def __init__(
        self, picture: ByteArray, time_ns: int, detectors: Detectors, tracks: Tracks
    ) -> None:
        self._detectors, self._tracks = detectors, tracks
        self._picture, self._time_ns = picture, time_ns
        self._is_thorough = True  # A first frame may be the only one.
        self._upright = 0
        self._keyframe_turns, self._glance_turns, self._glances = count(), count(), 0
        self._allowance = MOST_SURPRISE_FRAMES
        self._print_allowance: float = MOST_PRINT_FRAMES
        self.view = TrackingFrame(picture)
        # What the keyframes last saw in each cell, and how many more of them each cell is owed.
        self._seen = self.view.thumbnail.copy()
        self._owed = np.full(self.view.cells_shape, KEYFRAMES_BRIDGED + 1)
        tracks.advance(self.view, time_ns, (0, 0))
        self._detect_keyframe(Angles(QUARTER_TURNS))

    def add_frame(self, picture: ByteArray, time_ns: int) -> None:
        view = TrackingFrame(picture)
        pan = view.pan_from(self.view)
        new = view.new_since(self.view, pan)
        is_cut = new.mean() > CUT_SHARE
        if is_cut:
            self.finish()
            pan = (0, 0)
        period_ns = abs(time_ns - self._time_ns)
        self._is_thorough = self._detectors.is_strict or self._is_slow(period_ns)
        self._earn_allowances(period_ns)
        self.view, self._picture, self._time_ns = view, picture, time_ns
        self._keyframe.frames += 1
        self._glance.frames += 1
        self._pan_since_keyframe += pan
        self._tracks.advance(view, time_ns, pan)
        if is_cut or self._is_keyframe_due():
            self._detect_keyframe(self._keyframe_angles())
            return
        self._print.move(pan)
        is_glance_due = self._glance.is_due(self._glance_spacing, time_ns)
        new &= self._outside(self._tracks.sure_faces)
        if new.any():
            self._look_at_new(new, is_glance_due)
        self._was_new = new
        if is_glance_due or np.count_nonzero(new) >= LEAST_NEW_TEXT_CELLS:
            self._look_at_print(new)
        if is_glance_due:
            self._take_glance()

    def finish(self) -> None:
        """Make the newest frame a keyframe, as no later one will show the same scene."""
        if self._keyframe.frames:
            self._detect_keyframe(Angles([self._upright]))

    def _is_slow(self, period_ns: int) -> bool:
        return period_ns >= SLOW_FRAME_NS

    def _earn_allowances(self, period_ns: int) -> None:
        earned = SURPRISE_FRAMES_PER_S * period_ns / NS_PER_S
        self._allowance = min(self._allowance + earned, MOST_SURPRISE_FRAMES)
        earned = PRINT_FRAMES_PER_S * period_ns / NS_PER_S
        self._print_allowance = min(self._print_allowance + earned, MOST_PRINT_FRAMES)

    def _is_keyframe_due(self) -> bool:
        sides = self.view.frame.width, self.view.frame.height
        has_panned = np.abs(self._pan_since_keyframe / sides).max() >= MOST_PAN_BETWEEN_KEYFRAMES
        spacing = THOROUGH_KEYFRAMES if self._is_thorough else KEYFRAMES
        return bool(has_panned) or self._keyframe.is_due(spacing, self._time_ns)

    def _detect_keyframe(self, angles: Angles) -> None:
        changed = self.view.changed_from(self._seen)
        np.copyto(self._seen, self.view.thumbnail, where=changed.repeat(CELL, 0).repeat(CELL, 1))
        self._owed[changed] = KEYFRAMES_BRIDGED + 1
        regions = self._regions(self._owed > 0, self._tracks.boxes)
        self._owed = np.maximum(self._owed - 1, 0)
        if regions and self._is_thorough:
            self._add(self._detectors.detect(self._picture, regions))
        elif regions:
            known = self._tracks.settled_faces
            self._add(self._detectors.detect_briskly(self._picture, regions, angles, known))
        self._tracks.count_misses(regions)
        self._keyframe, self._glances = _LastLook(self._time_ns), 0
        self._pan_since_keyframe = np.zeros(2)
        self._was_new = np.zeros(self.view.cells_shape, bool)
        self._print = FreshPrint(self._picture, self.view)
        self._note_glance()

    def _keyframe_angles(self) -> Angles:
        """While no face tells which way is up, each other angle in turn is seen in full too."""
        others = self._other_angles
        if self._tracks.sure_faces:
            return Angles([self._upright], others)
        in_turn = others.pop(next(self._keyframe_turns) % len(others))
        return Angles([self._upright, in_turn], others)

    def _take_glance(self) -> None:
        """At what moved: upright, and at one of the other angles in turn."""
        self._glances += 1
        is_full = self._glances % self._glances_per_full_view == 0
        moved = self.view.changed_from(self._seen if is_full else self._glanced_at)
        if regions := self._regions(moved, self._tracks.sure_faces):
            upright, others = [self._upright], self._other_angles
            other = (
                [] if self._tracks.sure_faces else [others[next(self._glance_turns) % len(others)]]
            )
            self._glance_at(
                regions, Angles(upright, other) if is_full else Angles([], upright + other)
            )
        self._note_glance()

    def _glance_at(self, regions: Sequence[PixelBox], angles: Angles) -> None:
        known = self._tracks.settled_faces
        self._add(self._detectors.glance(self._picture, regions, angles, known))

    def _note_glance(self) -> None:
        """Each glance or keyframe also takes another look at the faces that are in doubt."""
        self._glance, self._glanced_at = _LastLook(self._time_ns), self.view.thumbnail
        if doubtful := self._tracks.doubtful():
            candidates, takers = zip(*doubtful, strict=True)
            confidences = self._detectors.confidences(self._picture, candidates)
            for take, confidence in zip(takers, confidences, strict=True):
                take(confidence)

    def _outside(self, boxes: Iterable[PixelBox], margin_cells: float = -0.5) -> BoolArray:
        """The cells that are not inside these boxes."""
        cells, per_px = np.ones(self.view.cells_shape, bool), 1 / self.view.cell_px
        for box in boxes:
            cells[box.scaled(per_px, per_px).grown(pixels=margin_cells).slices] = False
        return cells

    def _look_at_print(self, new: BoolArray) -> None:
        """A page or a plate may pass through the view between two keyframes."""
        if self._print_allowance <= 0:
            return
        unmasked = self._outside([*self._tracks.texts, *self._tracks.sure_faces], margin_cells=0)
        fresh = self._print.cells(self._picture, self.view, unmasked, new)
        fresh |= ~self._outside(self._tracks.entering_texts, margin_cells=CONTEXT_CELLS)
        if regions := self._regions(fresh, self._tracks.texts):
            self._print.note_read(fresh)
            text = self._detectors.find_text(self._picture, regions, self._tracks.sure_faces)
            self._add(PictureDetections(others=text))
            self._print_allowance -= 0 if text else self._share(regions)

    def _look_at_new(self, new: BoolArray, is_glance_due: bool) -> None:
        """Any motion leaves a few stray cells. A face or a page that appears leaves a patch."""
        groups, _ = ndimage.label(new)
        patches = new & (np.bincount(groups.ravel()) >= LEAST_PATCH_CELLS)[groups]
        # Stray cells beside those of the last frame are the same motion, which the glances follow.
        new = patches | (new & ~ndimage.maximum_filter(self._was_new, 2 * CONTEXT_CELLS + 1))
        regions = self._regions(patches, self._tracks.sure_faces)
        share = self._share(regions)
        if regions and share <= self._allowance:
            self._allowance -= share
            knows_upright = Angles([self._upright], self._other_angles)
            angles = knows_upright if self._tracks.sure_faces else Angles(QUARTER_TURNS)
            self._glance_at(regions, angles)
            new = new & ~patches
        if not is_glance_due and (regions := self._regions(new, self._tracks.sure_faces)):
            self._glance_at(regions, Angles(coarse=[self._upright]))

    def _add(self, seen: PictureDetections) -> None:
        if seen.upright_degrees is not None:
            self._upright = seen.upright_degrees
        self._tracks.add(seen)

    @property
    def _other_angles(self) -> list[int]:
        return [angle for angle in QUARTER_TURNS if angle != self._upright]

    def _share(self, regions: Iterable[PixelBox]) -> float:
        return sum(region.area for region in regions) / self.view.frame.area

    def _regions(self, cells: BoolArray, tracked: list[PixelBox]) -> list[PixelBox]:
        """Crops of whole pixels around these cells that cut through none of the tracked boxes."""
        frame, cell_px = self.view.frame, self.view.cell_px
        groups = ndimage.find_objects(ndimage.label(cells)[0])
        boxes = (PixelBox(cols.start, rows.start, cols.stop, rows.stop) for rows, cols in groups)
        regions = [box.grown(pixels=CONTEXT_CELLS).scaled(cell_px, cell_px) for box in boxes]
        touched = [box for box in tracked if any(box.touches(region) for region in regions)]
        regions += [PixelBox(*map(round, box.grown(pixels=cell_px))) for box in touched]
        regions = merge_touching(region.within(frame) for region in regions)
        is_most = self._share(regions) > WHOLE_FRAME_SHARE
        return [frame] if is_most else [region for region in regions if region.area]


class _LiveScene(_Scene):
    """It leaves nothing for a later frame to find. What that costs is paid in skipped frames."""

    _glance_spacing, _glances_per_full_view = EVERY_FRAME, 1

    def finish(self) -> None:
        """The frame before a cut has been shown already."""

    def _is_slow(self, period_ns: int) -> bool:
        """Frames are far apart because some were skipped, and thorough looks would skip more."""
        return False

    def _earn_allowances(self, period_ns: int) -> None:
        self._allowance, self._print_allowance = MOST_SURPRISE_FRAMES, MOST_PRINT_FRAMES

    def _is_keyframe_due(self) -> bool:
        return self._detectors.is_strict or super()._is_keyframe_due()

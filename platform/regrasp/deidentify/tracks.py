"""Carries detections through a video, forwards and backwards, and judges faces over time.

A doubtful face that stays in view is looked at again and again. A real one holds up. A toy or a
gripper that looked like one for a moment does not, and is then masked in none of those frames.
"""

import math
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import count
from statistics import fmean

from regrasp.core.arrays import Float32Array
from regrasp.core.units import NS_PER_S
from regrasp.deidentify.centerface import Candidate
from regrasp.deidentify.detect import PictureDetections
from regrasp.deidentify.faces import CLEAR_CONFIDENCE, Face
from regrasp.deidentify.motion import TrackingFrame
from regrasp.deidentify.pictures import Detection, PixelBox

MOST_FRAMES_HELD_BACK = 60
"""A frame's detections are final once this many later frames have been seen."""
KEYFRAMES_BRIDGED = 1
"""A track outlives this many keyframes that miss it, forwards and backwards in time."""
LOST_FACE_NS, LOST_FACE_FRAMES = NS_PER_S // 2, 10
"""A face that is neither seen nor matched for this long, and this many frames, has gone."""
SAME_THING_OVERLAP = 0.3
DRIFT_MARGIN = 0.1
"""A box that is not where it was detected grows by this share, as matching is coarse."""
MOMENTUM, TEXT_MOMENTUM = 0.7, 0.95
EDGE_SHARE = 0.03
SURE_CONFIDENCE = 0.6
"""After one sighting like this a face is a fact, and is spared further second looks."""
SUSTAINING_CONFIDENCE = 0.15
"""A face that is being tracked needs no more than this to be seen again."""
SIGHTINGS_JUDGED = 5
RUN_SIGHTINGS, RUN_CONFIDENCE = 3, 0.32


@dataclass(frozen=True)
class FrameDetections:
    """One frame without its pixels: when it came, its size, and what is to be masked in it."""

    time_ns: int
    frame: PixelBox
    detections: list[Detection]


@dataclass
class _Evidence:
    """The confidences of all the sightings of one face."""

    needed: float
    confidences: list[float] = field(default_factory=list)
    best: float = 0
    is_established: bool = False
    """Once it is, the face may turn away without calling its earlier frames into doubt."""

    def add(self, confidence: float) -> None:
        self.confidences = [*self.confidences[1 - SIGHTINGS_JUDGED :], confidence]
        self.best = max(self.best, confidence)
        run_mean = sum(self.confidences[-RUN_SIGHTINGS:]) / RUN_SIGHTINGS
        is_good_run = run_mean >= max(self.needed, RUN_CONFIDENCE)
        self.is_established |= is_good_run or confidence >= CLEAR_CONFIDENCE

    @property
    def is_sure(self) -> bool:
        return self.best >= SURE_CONFIDENCE

    @property
    def is_wanted(self) -> bool:
        """Whether a further look could change the verdict."""
        return not self.is_established and len(self.confidences) < SIGHTINGS_JUDGED

    @property
    def is_face(self) -> bool:
        return self.is_established or fmean(self.confidences) >= self.needed

    @property
    def score(self) -> float:
        """One lucky sighting among many poor ones does not make a face a fact."""
        return self.best if self.is_sure else fmean(self.confidences)


@dataclass
class _RecentFrame:
    number: int
    time_ns: int
    view: TrackingFrame
    pan: tuple[float, float]
    marks: list[tuple[Detection, _Evidence | None]] = field(default_factory=list)
    is_keyframe: bool = False

    def concluded(self) -> FrameDetections:
        detections = [
            seen if evidence is None else replace(seen, score=evidence.score)
            for seen, evidence in self.marks
            if evidence is None or evidence.is_face
        ]
        return FrameDetections(self.time_ns, self.view.frame, detections)


@dataclass(eq=False)
class _Track:
    seen: Detection
    seen_at: _RecentFrame
    matched_at: _RecentFrame
    patch: Float32Array
    box: PixelBox
    candidate: Candidate | None
    evidence: _Evidence | None
    velocity: tuple[float, float] = (0, 0)
    misses: int = 0

    def follow(self, recent: _RecentFrame, pan: tuple[float, float]) -> None:
        """Move to the next frame or the one before, and mark it."""
        carried = self.box.moved(*pan)
        self.box, is_match = self._found_in(recent.view, carried.moved(*self.velocity))
        right, down = self.box.left - carried.left, self.box.top - carried.top
        momentum = TEXT_MOMENTUM if self.seen.kind == "text" else MOMENTUM
        self.velocity = (momentum * right, momentum * down)
        if is_match:
            self.matched_at = recent
        has_moved = self.box != self.seen.box
        mark = replace(self.seen, box=self.box.grown(DRIFT_MARGIN)) if has_moved else self.seen
        recent.marks.append((mark, self.evidence))

    def _found_in(self, view: TrackingFrame, expected: PixelBox) -> tuple[PixelBox, bool]:
        """A line of text is too thin for a search near it, in which it looks like the next line."""
        if self.seen.kind != "text":
            return view.find(self.patch, expected)
        if found := view.leap(self.seen_at.view, self.seen.box, expected):
            return found, True
        found, is_match = view.find(self.patch, expected)
        return found if is_match and view.frame.within(expected) == expected else expected, is_match

    def is_over(self, recent: _RecentFrame) -> bool:
        """Whether it has left the picture, or is a face that is lost."""
        is_lost = (
            abs(recent.time_ns - self.matched_at.time_ns) >= LOST_FACE_NS
            and abs(recent.number - self.matched_at.number) >= LOST_FACE_FRAMES
        )
        return not self.box.touches(recent.view.frame) or (is_lost and self.seen.kind == "face")


class Tracks:
    """What one camera has in view, and the recent frames through which it can be followed back."""

    def __init__(self) -> None:
        self._recent: deque[_RecentFrame] = deque()
        self._live: list[_Track] = []
        self._numbers, self._frame_numbers = count(1), count()

    @property
    def boxes(self) -> list[PixelBox]:
        """Where the live tracks are in the newest frame."""
        return [track.box for track in self._live]

    @property
    def sure_faces(self) -> list[PixelBox]:
        """Those of them that are faces beyond doubt."""
        return [track.box for track in self._live if track.evidence and track.evidence.is_sure]

    @property
    def settled_faces(self) -> list[PixelBox]:
        """Those that need no more second looks. Beside a sure face, all that are established."""
        faces = (track for track in self._live if track.evidence and track.evidence.is_established)
        return [track.box for track in faces] if self.sure_faces else []

    @property
    def texts(self) -> list[PixelBox]:
        return [track.box for track in self._live if track.seen.kind == "text"]

    @property
    def entering_texts(self) -> list[PixelBox]:
        """Those that were found at the picture's edge and have moved in, so more may have come."""
        frame = self._recent[-1].view.frame
        inner = frame.grown(-EDGE_SHARE)
        return [
            track.box
            for track in self._live
            if track.seen.kind == "text"
            and track.seen.box.within(inner) != track.seen.box
            and track.box.within(inner) == track.box
            and math.dist(track.box.centre, track.seen.box.centre) > EDGE_SHARE * frame.width
        ]

    def conclude(self, held_back: int) -> Iterator[FrameDetections]:
        """Give up all frames but the newest few. With none held back, all tracks end."""
        while len(self._recent) > held_back:
            yield self._recent.popleft().concluded()
        if not held_back:
            self._live = []

    def conclude_newest(self) -> FrameDetections:
        """The newest frame by what is known so far. Earlier ones are dropped, and tracks go on."""
        self._recent = deque([self._recent[-1]])
        return self._recent[0].concluded()

    def advance(self, view: TrackingFrame, time_ns: int, pan: tuple[float, float]) -> None:
        """Add a frame, and follow each live track into it."""
        now = _RecentFrame(next(self._frame_numbers), time_ns, view, pan)
        self._recent.append(now)
        for track in self._live:
            track.follow(now, pan)
        self._live = [track for track in self._live if not track.is_over(now)]

    def add(self, found: PictureDetections) -> None:
        """Take in what detectors found in the newest frame, and follow it back in time."""
        unclaimed = list(self._live)
        for face in found.faces:
            self._add_face(face, _claim(face.detection, unclaimed))
        for detection in sorted(found.others, key=lambda other: -other.score):
            self._start(detection, _claim(detection, unclaimed))

    def doubtful(self) -> list[tuple[Candidate, Callable[[float], None]]]:
        """Faces in doubt that are still in view, each with what takes its next confidence."""
        now = self._recent[-1]
        doubtful: list[tuple[Candidate, Callable[[float], None]]] = []
        for track in self._live:
            is_unseen = track.matched_at is now and track.seen_at is not now
            if is_unseen and track.candidate and track.evidence and track.evidence.is_wanted:
                right, down = (
                    track.box.left - track.seen.box.left,
                    track.box.top - track.seen.box.top,
                )
                x, y = track.candidate.x + right, track.candidate.y + down
                doubtful.append((track.candidate._replace(x=x, y=y), track.evidence.add))
        return doubtful

    def count_misses(self, regions: Sequence[PixelBox]) -> None:
        """After every detector has run on these regions, end the tracks missed too often."""
        now = self._recent[-1]
        for track in self._live:
            was_sought = any(track.box.touches(region) for region in regions)
            track.misses += was_sought and track.seen_at is not now
        self._live = [track for track in self._live if track.misses <= KEYFRAMES_BRIDGED]
        now.is_keyframe = True

    def _add_face(self, face: Face, earlier: _Track | None) -> None:
        evidence = earlier.evidence if earlier else None
        if evidence is None and not face.is_accepted:
            return
        evidence = evidence or _Evidence(face.needed)
        evidence.needed = face.needed if face.is_accepted else evidence.needed
        evidence.add(face.confidence)
        if face.is_accepted or (evidence.is_face and face.confidence >= SUSTAINING_CONFIDENCE):
            self._start(face.detection, earlier, face.candidate, evidence)

    def _start(
        self,
        detection: Detection,
        earlier: _Track | None,
        candidate: Candidate | None = None,
        evidence: _Evidence | None = None,
    ) -> None:
        """Follow a sighting from now on, in the place of the earlier one of the same thing."""
        now = self._recent[-1]
        seen = replace(detection, track=earlier.seen.track if earlier else next(self._numbers))
        track = _Track(seen, now, now, now.view.patch(seen.box), seen.box, candidate, evidence)
        now.marks.append((seen, evidence))
        if earlier is None or earlier.seen_at is not now:
            self._follow_back(replace(track), until=earlier.seen_at if earlier else None)
        self._live = [*(other for other in self._live if other is not earlier), track]

    def _follow_back(self, track: _Track, until: _RecentFrame | None) -> None:
        later, *earlier = reversed(self._recent)
        keyframes = 0
        for recent in earlier:
            keyframes += recent.is_keyframe
            if recent is until or keyframes > KEYFRAMES_BRIDGED or track.is_over(later):
                return
            track.follow(recent, (-later.pan[0], -later.pan[1]))
            later = recent


def _claim(detection: Detection, unclaimed: list[_Track]) -> _Track | None:
    """Take out the track that a detection is a sighting of."""
    alike = (track for track in unclaimed if track.seen.kind == detection.kind)
    best = max(alike, key=lambda track: track.box.overlap(detection.box), default=None)
    if best is None or best.box.overlap(detection.box) < SAME_THING_OVERLAP:
        return None
    unclaimed.remove(best)
    return best

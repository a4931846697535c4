"""How much of a stream's pictures is masked, when, and as what."""

from array import array
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from regrasp.core.arrays import Float64Array, Int64Array
from regrasp.core.units import NS_PER_S

if TYPE_CHECKING:
    from regrasp.deidentify.paint import Painter
    from regrasp.deidentify.pictures import Detection, PixelBox

Masks = Mapping[str, Sequence["PixelBox"]]
"""The boxes that are hidden in one frame, by what they hide."""

ZONE, UNSEEN = "zone", "unseen"
"""What is masked without a detection: the user's zones, and depth while its camera is silent."""
PRECEDENCE = (ZONE, "face", "head", "screen", "text", "person")
"""A pixel under several masks counts once, for the first of these."""
DECIMALS = 6

LARGE_FRAME_SHARE = 0.1
SHORTEST_STRETCH_NS = NS_PER_S
LONGEST_PAUSE_NS = NS_PER_S // 2
"""A stretch of largely masked frames goes on over a pause of up to this length."""


@dataclass(frozen=True)
class Stretch:
    """A span in which frame after frame is largely masked, with its mean share by kind."""

    start_ns: int
    end_ns: int
    by_kind: dict[str, float]


@dataclass(frozen=True)
class MaskedShares:
    """The shares of one stream's pixels that are masked in one log, from 0 to 1."""

    stream: str
    frames: int
    by_kind: dict[str, float]
    """The mean over all frames, largest first."""
    most: float
    most_ns: int
    typical: float
    typical_ns: int
    stretch: Stretch | None
    """The one that hides most, zones aside."""
    until_ns: list[int]
    """About a time for each second, so that a share can be given for any episode."""
    frames_until: list[int]
    masked_until: list[float]
    """The sum of the shares of the frames up to each of those times."""

    @property
    def mean(self) -> float:
        return round(sum(self.by_kind.values()), DECIMALS)

    def between(self, start_ns: int, end_ns: int) -> float:
        """The mean share in a span. A second that the span cuts counts in proportion."""
        if not self.by_kind or start_ns <= self.until_ns[0] + 1 <= self.until_ns[-1] <= end_ns:
            return self.mean
        since_ns = np.array(self.until_ns) - start_ns
        frames, masked = (
            np.ptp(np.interp([-1, end_ns - start_ns], since_ns, totals))
            for totals in (self.frames_until, self.masked_until)
        )
        return float(masked / frames) if frames else 0.0


class ShareMeter:
    """Takes the masks of one frame after another, and keeps a few numbers of each."""

    def __init__(self, stream: str) -> None:
        self._stream = stream
        self._times_ns = array("q")
        self._shares: dict[str, array[float]] = {}
        self._last: tuple[object, dict[str, float]] = None, {}

    def add(self, time_ns: int, shape: tuple[int, ...], masks: Masks) -> None:
        if self._last[0] != (shape, masks):
            self._last = (shape, masks), shares_by_kind(shape, masks)
        shares = self._last[1]
        for kind in shares.keys() - self._shares.keys():
            self._shares[kind] = array("f", [0]) * len(self._times_ns)
        for kind, series in self._shares.items():
            series.append(shares.get(kind, 0))
        self._times_ns.append(time_ns)

    def result(self) -> MaskedShares:
        times_ns = np.array(self._times_ns, np.int64)
        if not len(times_ns):
            return MaskedShares(self._stream, 0, {}, 0, 0, 0, 0, None, [], [], [])
        shares = {kind: np.array(self._shares[kind], float) for kind in sorted(self._shares)}
        total = sum(shares.values(), np.zeros(len(times_ns)))
        of_median_share = np.flatnonzero(total == np.sort(total)[len(total) // 2])
        most, typical = total.argmax(), of_median_share[len(of_median_share) // 2]
        ends = _ends_of_seconds(times_ns, total)
        return MaskedShares(
            self._stream,
            len(times_ns),
            _means(shares),
            most=round(float(total[most]), DECIMALS),
            most_ns=int(times_ns[most]),
            typical=round(float(total[typical]), DECIMALS),
            typical_ns=int(times_ns[typical]),
            stretch=_worst_stretch(times_ns, shares, total - shares.get(ZONE, 0)),
            until_ns=[int(times_ns[0]) - 1, *times_ns[ends].tolist()],
            frames_until=[0, *(ends + 1).tolist()],
            masked_until=[0, *total.cumsum()[ends].round(DECIMALS).tolist()],
        )


def masks_of(painter: "Painter", frame: "PixelBox", detections: Sequence["Detection"]) -> Masks:
    """What a painter hides in a frame. It is empty if the frame stays as it is."""
    zones = painter.boxes(frame, [])
    masks = {ZONE: zones}
    for kind in dict.fromkeys(seen.kind for seen in detections):
        boxes = painter.boxes(frame, [seen for seen in detections if seen.kind == kind])
        masks[kind] = [box for box in boxes if box not in zones]
    return {kind: boxes for kind, boxes in masks.items() if boxes}


def shares_by_kind(shape: tuple[int, ...], masks: Masks) -> dict[str, float]:
    """The share of a picture under each kind of mask. They add up to the share that is masked.

    The boxes' edges cut the picture into a few cells, which are counted in place of pixels.
    """
    if not masks or not (pixels := shape[0] * shape[1]):
        return {}
    kinds = sorted(masks, key=lambda kind: ((*PRECEDENCE, kind).index(kind), kind))
    owners = [owner for owner, kind in enumerate(kinds) for _ in masks[kind]]
    spans = [[(s.start, s.stop) for s in box.slices] for kind in kinds for box in masks[kind]]
    rows, columns = (
        np.unique(np.minimum([span[axis] for span in spans], shape[axis]), return_inverse=True)
        for axis in (0, 1)
    )
    cells = np.full((len(rows[0]) - 1, len(columns[0]) - 1), len(kinds))
    for box, owner in reversed(list(enumerate(owners))):
        cells[slice(*rows[1][box]), slice(*columns[1][box])] = owner
    areas = np.outer(np.diff(rows[0]), np.diff(columns[0]))
    covered = np.bincount(cells.ravel(), areas.ravel(), len(kinds))[: len(kinds)]
    return {kind: float(area) / pixels for kind, area in zip(kinds, covered, strict=True) if area}


def percent(share: float) -> str:
    """A share for people, in which a few masked pixels never read as none."""
    if not share:
        return "0%"
    return "under 0.1%" if share < 0.001 else f"{share:.1%}"


def kinds_in_words(by_kind: Mapping[str, float]) -> str:
    """Such as `face 3.1%, text 0.4%`."""
    return ", ".join(f"{kind} {percent(share)}" for kind, share in by_kind.items())


def largest_first(by_kind: Mapping[str, float]) -> dict[str, float]:
    """The shares that are not zero, rounded, though never to zero."""
    kinds = sorted(filter(by_kind.get, by_kind), key=lambda kind: -by_kind[kind])
    return {kind: max(round(by_kind[kind], DECIMALS), 10**-DECIMALS) for kind in kinds}


def _means(shares: Mapping[str, Float64Array]) -> dict[str, float]:
    return largest_first({kind: float(series.mean()) for kind, series in shares.items()})


def _ends_of_seconds(times_ns: Int64Array, shares: Float64Array) -> Int64Array:
    """The last frame of each second, but for those within a span of one and the same share."""
    seconds = (times_ns - times_ns[0]) // NS_PER_S
    ends = np.append(np.flatnonzero(np.diff(seconds)), len(times_ns) - 1)
    changes = np.append(0, np.cumsum(shares[1:] != shares[:-1]))
    starts = np.append(0, ends[:-1] + 1)
    return np.asarray(ends[np.append(changes[ends[1:]] != changes[starts[:-1]], True)])


def _worst_stretch(
    times_ns: Int64Array, shares: Mapping[str, Float64Array], unasked: Float64Array
) -> Stretch | None:
    large = np.flatnonzero(unasked >= LARGE_FRAME_SHARE)
    pauses = (np.diff(large) > 1) & (np.diff(times_ns[large]) > LONGEST_PAUSE_NS)
    runs = np.split(large, np.flatnonzero(pauses) + 1)
    lasting = [run for run in runs if len(run) and np.ptp(times_ns[run]) >= SHORTEST_STRETCH_NS]
    if not lasting:
        return None
    first, last = max(lasting, key=lambda run: unasked[run].sum())[[0, -1]]
    within = {kind: series[first : last + 1] for kind, series in shares.items()}
    return Stretch(int(times_ns[first]), int(times_ns[last]), _means(within))

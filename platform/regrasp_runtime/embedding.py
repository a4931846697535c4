"""What a backbone is shown of a camera: which frames, and each as which picture.

The lake and the robot share this, so that a model sees in use what it saw in training.
"""

from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from regrasp_runtime.arrays import Float32Array, Int64Array
from regrasp_runtime.hold import NS_PER_S

INPUT_SIDE = 224
COLOURS = 3
WHITE = 255
RANGE_SAMPLES_PER_SIDE = 128
RANGE_PERCENTILES = (0.1, 99.9)
EARLY_SHARE = 0.4
"""A frame may be early by this share of a period, so jitter costs a camera at the rate no frame."""


class RateLimit:
    """Says which frames of one camera are embedded, from their receive times alone.

    It is a leaky bucket: any `n` periods hold at most `n + 1` accepted frames.
    """

    def __init__(self, rate_hz: float) -> None:
        self._period_ns = round(NS_PER_S / rate_hz)
        self._early_ns = round(EARLY_SHARE * self._period_ns)
        self._accepted_ns: int | None = None
        self._due_ns = 0

    def accepts(self, time_ns: int) -> bool:
        """Call it once for each frame, in order. A clock that was set back starts it afresh."""
        if self._accepted_ns is None or time_ns < self._accepted_ns:
            self._due_ns = time_ns
        if time_ns < self._due_ns - self._early_ns:
            return False
        self._accepted_ns, self._due_ns = time_ns, max(time_ns, self._due_ns) + self._period_ns
        return True


def backbone_input(pixels: NDArray[Any]) -> NDArray[np.uint8] | None:
    """The whole picture as 224 x 224 x RGB, or None for the flat frame of a blinded camera.

    8-bit pictures and floats from 0 to 1 keep their brightness. Any other, such as a thermal
    camera's, uses an unknown part of its type's range, and is stretched over its own.
    """
    planes = np.atleast_3d(pixels)
    planes = planes[..., : COLOURS if planes.shape[2] >= COLOURS else 1]
    if planes.dtype.kind == "f":
        planes = np.where(np.isfinite(planes), planes, 0)
    if not planes.size or planes.min() == planes.max():
        return None
    rows = _resized(planes)
    picture = _resized(np.ascontiguousarray(rows.swapaxes(0, 1))).swapaxes(0, 1)
    if planes.dtype != np.uint8:
        black, white = _range_of(planes)
        picture = ((picture - black) * (WHITE / (white - black))).clip(0, WHITE)
    rounded = np.empty((INPUT_SIDE, INPUT_SIDE, COLOURS), np.uint8)
    rounded[:] = np.rint(picture)
    return rounded


def _range_of(planes: NDArray[Any]) -> tuple[float, float]:
    """The values that become black and white. Masks, which are 0 or full, do not count."""
    least, greatest = float(planes.min()), float(planes.max())
    is_whole = planes.dtype.kind in "iu"
    if not is_whole and least >= 0 and greatest <= 1:
        return 0, 1
    stride = max(1, max(planes.shape[:2]) // RANGE_SAMPLES_PER_SIDE)
    samples = planes[::stride, ::stride]
    full = np.iinfo(planes.dtype).max if is_whole else 0
    unmasked = samples[(samples != 0) & (samples != full)]
    black, white = np.percentile(unmasked, RANGE_PERCENTILES) if unmasked.size else (0, 0)
    return (float(black), float(white)) if black < white else (least, greatest)


def _resized(planes: NDArray[Any]) -> Float32Array:
    """With 224 entries along the first axis."""
    sources, weights = _taps(len(planes))
    gathered = planes.reshape(len(planes), -1)[sources].astype(np.float32, copy=False)
    averaged: Float32Array = np.matmul(weights[:, None], gathered)
    return averaged.reshape(INPUT_SIDE, *planes.shape[1:])


@lru_cache(maxsize=16)
def _taps(side: int) -> tuple[Int64Array, Float32Array]:
    """For each new row, the old rows that it averages, and their weights.

    Each weight is the share of a window that the old row covers. The window is a new row wide, or
    an old one if that is wider, which is linear interpolation.
    """
    width = max(1, side / INPUT_SIDE)
    starts = (np.arange(INPUT_SIDE)[:, None] + 0.5) * side / INPUT_SIDE - width / 2
    sources = np.floor(starts).astype(np.int64) + np.arange(int(np.ceil(width)) + 1)
    covered = np.minimum(sources + 1, starts + width) - np.maximum(sources, starts)
    return sources.clip(0, side - 1), (covered.clip(0) / width).astype(np.float32)

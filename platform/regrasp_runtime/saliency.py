"""Where in the picture an alarm came from, by the attribution of the camera's channels."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from regrasp_runtime.alarms import ImageRegion
from regrasp_runtime.arrays import BoolArray, Float32Array, FloatArray
from regrasp_runtime.camera_channels import CHANGES, COMPONENTS, REGIONS, PrincipalComponents
from regrasp_runtime.image_figures import CELLS, SIDE

REGION_OF = {name: place for names in (CELLS, CHANGES) for place, name in enumerate(names)}
LEAST_SHARE_OF_SCORE = 0.25
"""A camera's part is spread over many channels, so it may drive an alarm that names none."""
LEAST_SHARE_OF_PEAK = 0.5


def driving_regions(
    parts: Float32Array,
    channels: Sequence[str],
    drivers: Sequence[str],
    components: Mapping[str, PrincipalComponents],
) -> tuple[ImageRegion, ...]:
    """A box for each camera that drove a score, the camera with the greatest part first.

    `parts` has each channel's part in the score, and `drivers` are those that the alarm names.
    """
    parts = np.nan_to_num(parts).clip(min=0)
    totals: defaultdict[str, float] = defaultdict(float)
    maps: defaultdict[str, FloatArray] = defaultdict(lambda: np.zeros(REGIONS))
    for channel, part in zip(channels, parts.tolist(), strict=True):
        stream, _, name = channel.rpartition(":")
        totals[stream] += part
        if name in REGION_OF:
            maps[stream][REGION_OF[name]] += part
        elif stream in components and name in COMPONENTS:
            maps[stream] += part * components[stream].loadings[COMPONENTS.index(name)]
    named = {channel.rpartition(":")[0] for channel in drivers}
    least = LEAST_SHARE_OF_SCORE * parts.sum()
    driving = [stream for stream in maps if stream in named or totals[stream] > least]
    driving.sort(key=lambda stream: -totals[stream])
    return tuple(ImageRegion(stream, _box(maps[stream].reshape(SIDE, SIDE))) for stream in driving)


def _box(saliency: FloatArray) -> tuple[float, float, float, float]:
    """Around the peak and the high regions that adjoin it. An even map gives the whole picture."""
    above_usual = saliency - np.median(saliency)
    is_high = above_usual >= LEAST_SHARE_OF_PEAK * above_usual.max()
    chosen = saliency == saliency.max()
    for _ in range(REGIONS):
        chosen = _with_neighbours(chosen) & is_high
    rows, columns = np.nonzero(chosen)
    corners = np.array([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]) / SIDE
    left, top, right, bottom = corners.tolist()
    return left, top, right, bottom


def _with_neighbours(chosen: BoolArray) -> BoolArray:
    around = np.lib.stride_tricks.sliding_window_view(np.pad(chosen, 1), (3, 3))
    return np.asarray(around.any(axis=(2, 3)))

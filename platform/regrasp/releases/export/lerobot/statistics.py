"""A feature's statistics in the shapes that LeRobot writes, and that its tools add up."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from regrasp.ingest.containers.lerobot import stacked
from regrasp.releases.statistics import Statistics

BRIGHTEST = 255
PIXELS_SAMPLED_PER_SIDE = 64
MOST_PICTURES_SAMPLED = 100

Figures = dict[str, list[Any]]


class FeatureStatistics:
    """Of each place along a feature's last side. A camera's are of each colour, from 0 to 1.

    `count` is the number of steps, by which LeRobot weighs episodes against each other.
    """

    def __init__(self, width: int, *, is_camera: bool) -> None:
        self._statistics, self._is_camera = Statistics(width), is_camera
        self._steps = 0

    def add(self, values: NDArray[np.float64], steps: int) -> None:
        self._statistics.update(np.where(np.isfinite(values), values, np.nan))
        self._steps += steps

    def figures(self) -> Figures:
        figures = {name: np.nan_to_num(own) for name, own in self._statistics.figures().items()}
        shape = (-1, 1, 1) if self._is_camera else (-1,)
        listed = {name: values.reshape(shape).tolist() for name, values in figures.items()}
        return listed | {"count": [self._steps]}


def numbers_of(column: pa.Array, width: int) -> NDArray[np.float64]:
    """A column's values as rows of its last side."""
    present = column.drop_null()
    return (stacked(present) if len(present) else np.empty(0)).astype(np.float64).reshape(-1, width)


class PixelSample:
    """Takes some pixels of some of an episode's pictures, while those pass on to their file."""

    def __init__(self, steps: int, *, is_depth: bool) -> None:
        self._chosen = set(np.linspace(0, steps - 1, MOST_PICTURES_SAMPLED).round().tolist())
        self._is_depth = is_depth
        self._pixels: list[NDArray[np.float64]] = []

    def passing(self, pictures: Iterable[NDArray[Any]]) -> Iterator[NDArray[Any]]:
        for step, picture in enumerate(pictures):
            if step in self._chosen:
                stride = max(1, max(picture.shape) // PIXELS_SAMPLED_PER_SIDE)
                first = len(self._pixels) % min(stride, *picture.shape[:2])
                pixels = np.atleast_3d(picture)[first::stride, first::stride]
                white = BRIGHTEST if picture.dtype == np.uint8 and not self._is_depth else 1
                self._pixels.append(pixels.reshape(-1, pixels.shape[-1]) / white)
            yield picture

    @property
    def values(self) -> NDArray[np.float64]:
        return np.concatenate(self._pixels, dtype=np.float64)

"""Replaces masked pixels with a flat fill, from which nothing can be recovered."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy import ndimage, spatial

from regrasp.core.arrays import BoolArray, ByteArray
from regrasp.deidentify.pictures import Detection, PixelBox, as_rgb8
from regrasp.profile.privacy import PrivacySettings

MASK_COLOUR = (1, 0, 1)
"""Magenta, which people and models are unlikely to take for part of the scene."""
FIGURE_COLOUR = (0, 0, 1)
SILHOUETTE_CELLS = 32
NEIGHBOURS = 5


class Painter:
    """Masks the pictures of one camera."""

    def __init__(self, settings: PrivacySettings, camera: str) -> None:
        self._zones = [PixelBox(*zone) for zone in settings.zones_of(camera)]
        self._hides_people = settings.people == "silhouettes"

    def boxes(self, frame: PixelBox, detections: Sequence[Detection]) -> list[PixelBox]:
        """All that is hidden in a frame. People's boxes are only labels, unless as silhouettes."""
        boxes = [seen.box for seen in detections if self._hides_people or seen.kind != "person"]
        return boxes + [zone.scaled(frame.width, frame.height) for zone in self._zones]

    def paint(self, pixels: NDArray[Any], detections: Sequence[Detection]) -> NDArray[Any]:
        """A masked copy of a picture, of the same shape and type."""
        painted = pixels.copy()
        for box in self.boxes(PixelBox.of_picture(pixels.shape), detections):
            if pixels[box.slices].size:
                painted[box.slices] = _fill(pixels[box.slices], MASK_COLOUR)
        people = [seen.box for seen in detections if self._hides_people and seen.kind == "person"]
        for box in people:
            if (person := pixels[box.slices]).size:
                painted[box.slices][_silhouette(as_rgb8(person))] = _fill(person, FIGURE_COLOUR)
        return painted


def mask_of(shape: tuple[int, ...], boxes: Sequence[PixelBox]) -> BoolArray:
    """Which pixels of a picture the boxes touch."""
    mask = np.zeros(shape[:2], dtype=bool)
    for box in boxes:
        mask[box.slices] = True
    return mask


def _fill(area: NDArray[Any], colour: tuple[int, int, int]) -> NDArray[Any]:
    """A colour in the area's own type. Grey gets zero, but white where 8-bit grey is dark."""
    full = np.iinfo(area.dtype).max if np.issubdtype(area.dtype, np.integer) else 1
    planes = np.atleast_3d(area).shape[2]
    if planes >= len(colour):
        return np.asarray(full * np.array(colour + (1,) * (planes - len(colour))))
    if colour == FIGURE_COLOUR:
        return np.array(full / 2)
    return np.array(full if area.dtype == np.uint8 and area.mean() < full / 2 else 0)


def _silhouette(person: ByteArray) -> BoolArray:
    """A coarse shape in a person's box: the colours more like its middle than like its sides."""
    height, width = person.shape[:2]
    cells = (SILHOUETTE_CELLS, SILHOUETTE_CELLS)
    colours = np.asarray(Image.fromarray(person).resize(cells, Image.Resampling.BOX), dtype=float)
    rows, columns = np.abs(np.indices(cells) / (SILHOUETTE_CELLS - 1) * 2 - 1)
    middle, sides = (columns < 0.25) & (rows < 0.85), columns > 0.9
    to_middle, to_sides = (
        spatial.KDTree(colours[part]).query(colours, NEIGHBOURS)[0].mean(axis=2)
        for part in (middle, sides)
    )
    shape = ndimage.binary_fill_holes(ndimage.median_filter(to_middle < to_sides, 3))
    return np.asarray(Image.fromarray(shape).resize((width, height), Image.Resampling.NEAREST))

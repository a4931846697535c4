"""Finds the text that the settings mask: what is personal, or all of it."""

from collections.abc import Iterable, Sequence

import numpy as np

from regrasp.core.arrays import ByteArray
from regrasp.deidentify.pictures import Detection, PixelBox, merge_touching
from regrasp.deidentify.text_blocks import View, Writing, blocks_of
from regrasp.deidentify.text_documents import is_document
from regrasp.deidentify.text_lines import FoundLines, TextLine, find_lines
from regrasp.deidentify.text_plates import faint_plate, plates_in
from regrasp.deidentify.weights import READER, TEXT
from regrasp.profile.privacy import PrivacySettings

LONGEST_SIDE = 1280
LARGE_PICTURE_SIDE = 960
"""For all text, a picture larger than this is also searched at half the size."""
CLEAR_SCORE, CLEAR_HEIGHT_PX, CLEAR_ASPECT = 0.7, 4, 1.2
CONTEXT_HEIGHTS, WIDENING_SHARE = 3, 0.25
"""A region that ends this near to a clear line may cut a page, and grows by a share of the frame."""
CLOSER_ZOOM, CLOSER_SCORE, CLOSER_HEIGHT_PX = 2, 0.5, 8
CLOSER_MARGIN_PX, CLOSER_BUDGET_PX = 20, 20_000
"""Small print that could not be read gets a closer look, in at most this many pixels in all."""
WRITING_MARGINS = (0.4, 0.25)
MARGIN_SHARE = 0.004
"""Of the frame's longer side, added to each line's own margin."""
COVERED_SHARE = 0.95


class TextFinder:
    """Raises `DetectorError` if the weights are missing."""

    def __init__(self, settings: PrivacySettings) -> None:
        self._detector, self._reader = TEXT.path(), READER.path()
        self._masks_all = settings.masks_all_text

    def find(
        self, picture: ByteArray, regions: Sequence[PixelBox], faces: Sequence[PixelBox] = ()
    ) -> list[Detection]:
        """Boxes over the text in some regions. Writing that hangs below a face is a badge."""
        zoom = min(1, LONGEST_SIDE / max(picture.shape))
        if self._masks_all:
            masked = self._all(picture, regions, zoom)
        else:
            masked = self._personal(picture, regions, zoom, faces)
        return _covering(masked, picture.shape)

    def _all(self, picture: ByteArray, regions: Sequence[PixelBox], zoom: float) -> list[TextLine]:
        zooms = [zoom, zoom / 2] if max(picture.shape) > LARGE_PICTURE_SIDE else [zoom]
        found = [find_lines(self._detector, picture, regions, each) for each in zooms]
        return [line for lines, halos in found for line in lines + halos]

    def _personal(
        self,
        picture: ByteArray,
        regions: Sequence[PixelBox],
        zoom: float,
        faces: Sequence[PixelBox],
    ) -> list[TextLine]:
        view, frame = View(picture, self._reader), PixelBox.of_picture(picture.shape)
        found = find_lines(self._detector, picture, regions, zoom)
        if wider := _widened(regions, found.lines, frame):
            found = find_lines(self._detector, picture, wider, zoom)
        writings = [Writing(line, view) for line in found.lines]
        masked = _judged(writings, found.halos, faces)
        if doubtful := _doubtful(writings, masked, frame, zoom):
            lines, halos = find_lines(self._detector, picture, doubtful, CLOSER_ZOOM * zoom)
            masked += _judged([Writing(line, view) for line in lines], halos, faces)
        return masked


def _is_clear(line: TextLine) -> bool:
    is_line = line.aspect >= CLEAR_ASPECT and line.height >= CLEAR_HEIGHT_PX
    return is_line and line.score >= CLEAR_SCORE


def _judged(
    writings: Sequence[Writing], halos: Sequence[TextLine], faces: Sequence[PixelBox]
) -> list[TextLine]:
    """The lines of documents and plates, each with its margin."""
    on_sheets: list[Writing] = []
    plates: list[TextLine] = []
    for block in blocks_of([writing for writing in writings if _is_clear(writing.line)]):
        if all(writing in on_sheets for writing in block.writings):
            continue
        if is_document(block, faces):
            on_sheets += block.with_rest_of_sheet([w for w in writings if w not in on_sheets])
        if len(block.writings) <= 4 or block.writings[0] not in on_sheets:
            plates += plates_in(block)
    for writing in writings:
        if not (_is_clear(writing.line) or writing in on_sheets):
            plates += faint_plate(writing)
    lines = [writing.line.grown(*WRITING_MARGINS) for writing in on_sheets]
    return plates + lines + [halo for halo in halos if _touches(halo, lines)]


def _touches(line: TextLine, others: Iterable[TextLine]) -> bool:
    return any(line.box.touches(other.box) for other in others)


def _widened(
    regions: Sequence[PixelBox], lines: Sequence[TextLine], frame: PixelBox
) -> list[PixelBox]:
    """The regions with more around those that may cut through a page, or none if none may."""
    contexts = [
        line.box.grown(pixels=CONTEXT_HEIGHTS * line.height).within(frame)
        for line in lines
        if _is_clear(line) and line.aspect > 2
    ]
    cutting = [
        region
        for region in regions
        if any(box.touches(region) and box.within(region) != box for box in contexts)
    ]
    more_px = WIDENING_SHARE * max(frame.width, frame.height)
    wider = [region.grown(pixels=more_px).within(frame) for region in cutting]
    return merge_touching([*regions, *wider]) if cutting else []


def _doubtful(
    writings: Sequence[Writing], masked: Sequence[TextLine], frame: PixelBox, zoom: float
) -> list[PixelBox]:
    """Regions around what may be several small lines that the detector ran together."""
    regions: list[PixelBox] = []
    for writing in sorted(writings, key=lambda each: -each.line.score):
        line = writing.line
        region = line.box.grown(pixels=CLOSER_MARGIN_PX / zoom).within(frame)
        wider = merge_touching([*regions, region])
        if (
            line.score >= CLOSER_SCORE
            and zoom * line.height >= CLOSER_HEIGHT_PX
            and zoom**2 * sum(box.area for box in wider) <= CLOSER_BUDGET_PX
            and not _touches(line, masked)
            and not (
                _is_clear(line)
                and writing.reading.characters > 3
                and writing.reading.confidence > 0.85
            )
        ):
            regions = wider
    return regions


def _covering(lines: Iterable[TextLine], shape: tuple[int, ...]) -> list[Detection]:
    """Upright boxes over the lines, without those that add nothing."""
    covered = np.zeros(shape[:2], dtype=bool)
    detections = []
    for line in lines:
        for box in line.cover(MARGIN_SHARE * max(shape)):
            under = covered[box.slices]
            if np.count_nonzero(under) < COVERED_SHARE * under.size:
                under[:] = True
                detections.append(Detection("text", box, line.score))
    return detections

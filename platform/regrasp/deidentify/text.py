"""Finds the text that the settings mask: what is personal, or all of it.

Text is personal on a document, a screen, a badge or a number plate.
"""

from collections.abc import Iterable, Sequence

import numpy as np

from regrasp.core.arrays import ByteArray
from regrasp.deidentify.pictures import Detection, PixelBox, merge_touching
from regrasp.deidentify.weights import READER, TEXT
from regrasp.deidentify.writing.blocks import LARGE_HEIGHT_PX, View, Writing, blocks_of
from regrasp.deidentify.writing.blots import rows_of
from regrasp.deidentify.writing.documents import is_document
from regrasp.deidentify.writing.lines import TextLine, find_lines, find_lines_within
from regrasp.deidentify.writing.plates import faint_plate, plates_in
from regrasp.profile.privacy import PrivacySettings

LONGEST_SIDE = 1280
LARGE_PICTURE_SIDE = 960
"""For all text, a picture larger than this is also searched at half the size."""
SURE_SCORE, SURE_ASPECT = 0.85, 2.5
SMALL_SHARE = 0.003
"""For all text, a line of less than this share of the frame is masked without being confirmed."""
CONFIRMING_CONFIDENCE = 0.5
HALO_PX, HALO_SHARE = 20, 0.05
"""A halo thicker than these pixels, and this share of the frame, is the texture around a line."""
CONTEXT_HEIGHTS, WIDENING_SHARE = 3, 0.25
"""A region that ends this near to a sure line may cut a page, and grows by a share of the frame."""
BLOT_SCORE, BLOT_HEIGHT_PX, BLOT_ASPECT = 0.1, 16, 4
CLOSER_ZOOM, CLOSER_SCORE, CLOSER_HEIGHT_PX = 2, 0.5, 8
CLOSER_MARGIN_PX, CLOSER_BUDGET_PX = 20, 20_000
"""Small print that could not be read gets a closer look, in at most this many pixels in all."""
MOST_PLATE_ROWS = 3
"""A plate with its state and motto also passes for a note, but needs a plate's wider margin."""
WRITING_MARGINS, FULL_MARGIN_HEIGHT_PX = (0.3, 0.25), 18
"""At a line's ends and sides, in its heights. A taller line is found well enough with no more."""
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
        view = View(picture, self._reader)
        lines, halos, blots = find_lines(self._detector, picture, regions, zoom)
        if not self._masks_all and (wider := _widened(regions, lines, view.frame)):
            lines, halos, blots = find_lines(self._detector, picture, wider, zoom)
        writings = view.found(lines)
        masked = _personal(writings, halos, faces)
        masked += self._second_look(view, writings, blots, masked, zoom, faces)
        if self._masks_all:
            masked += _confirmed(writings, halos, view.frame)
        if self._masks_all and max(picture.shape) > LARGE_PICTURE_SIDE:
            lines, halos, _ = find_lines(self._detector, picture, regions, zoom / 2)
            masked += _confirmed(view.writings(lines), halos, view.frame)
        return _covering(masked, picture.shape)

    def _second_look(
        self,
        view: View,
        writings: Sequence[Writing],
        blots: Sequence[TextLine],
        masked: Sequence[TextLine],
        zoom: float,
        faces: Sequence[PixelBox],
    ) -> list[TextLine]:
        """What is personal in the finds that were not read, which may be lines run together."""
        hidden = [line.box for line in masked]
        shown = [each for each in writings if not _lies_in(each.line, hidden)]
        read = [each.line for each in shown if _is_read(each)]
        unread = [each.line for each in shown if not _is_read(each)]
        unread += [blot for blot in blots if not _lies_in(blot, hidden)]
        found: list[TextLine] = []
        for blot in filter(_is_blot, unread):
            rows = view.writings(rows_of(view.image, blot))
            found += _personal([row for row in rows if _may_be_row(row)], [], faces)
        settled = [*masked, *found, *(line.grown(1, 1) for line in read)]
        for area in _closer_areas(unread, settled, zoom):
            lines, halos, _ = find_lines_within(
                self._detector, view.image, area, CLOSER_ZOOM * zoom
            )
            found += _personal(view.writings(lines), halos, faces)
        return found


def _personal(
    writings: Sequence[Writing], halos: Sequence[TextLine], faces: Sequence[PixelBox]
) -> list[TextLine]:
    """The lines of documents and plates, each with its margin."""
    on_sheets: list[Writing] = []
    plates: list[TextLine] = []
    paragraphs: list[TextLine] = []
    for block in blocks_of([writing for writing in writings if writing.is_clear]):
        if all(writing in on_sheets for writing in block.writings):
            continue
        if is_document(block, faces):
            on_sheets += block.with_rest_of_sheet([w for w in writings if w not in on_sheets])
            paragraphs += block.paragraph_strips()
        if len(block.rows) <= MOST_PLATE_ROWS or block.writings[0] not in on_sheets:
            plates += plates_in(block)
    for writing in writings:
        if not (writing.is_clear or writing in on_sheets):
            plates += faint_plate(writing)
    lines = [_with_margin(writing.line) for writing in on_sheets]
    return plates + paragraphs + lines + [halo for halo in halos if _touches(halo, lines)]


def _with_margin(line: TextLine) -> TextLine:
    share = min(1, FULL_MARGIN_HEIGHT_PX / line.height)
    return line.grown(*(share * margin for margin in WRITING_MARGINS))


def _confirmed(
    writings: Sequence[Writing], halos: Sequence[TextLine], frame: PixelBox
) -> list[TextLine]:
    """All lines, but for large and doubtful ones in which no letters can be read."""
    lines = [writing.line for writing in writings if _may_be_text(writing)]
    most_px = max(HALO_PX, HALO_SHARE * min(frame.width, frame.height))
    thin = [halo for halo in halos if halo.height < most_px]
    return lines + [halo for halo in thin if _touches(halo, lines)]


def _may_be_text(writing: Writing) -> bool:
    line = writing.line
    if _is_sure(line) or line.length * line.height < SMALL_SHARE * writing.view.frame.area:
        return True
    return writing.reading.characters > 1 and writing.reading.confidence > CONFIRMING_CONFIDENCE


def _is_sure(line: TextLine) -> bool:
    return line.score >= SURE_SCORE and line.aspect >= SURE_ASPECT


def _is_read(writing: Writing) -> bool:
    return writing.is_clear and writing.is_surely_read


def _is_blot(line: TextLine) -> bool:
    return line.score >= BLOT_SCORE and line.height >= BLOT_HEIGHT_PX and line.aspect < BLOT_ASPECT


def _may_be_row(row: Writing) -> bool:
    """The detector would have found a tall line itself, unless it stood on a card."""
    return row.line.height < LARGE_HEIGHT_PX or (row.ground.is_plain and row.is_surely_read)


def _touches(line: TextLine, others: Iterable[TextLine]) -> bool:
    return any(line.box.touches(other.box) for other in others)


def _lies_in(line: TextLine, boxes: Iterable[PixelBox]) -> bool:
    return any(line.box.within(box) == line.box for box in boxes)


def _widened(
    regions: Sequence[PixelBox], lines: Sequence[TextLine], frame: PixelBox
) -> list[PixelBox]:
    """The regions with more around those that may cut through a page, or none if none may."""
    contexts = [
        line.box.grown(pixels=CONTEXT_HEIGHTS * line.height).within(frame)
        for line in filter(_is_sure, lines)
    ]
    cutting = [
        region
        for region in regions
        if any(box.touches(region) and box.within(region) != box for box in contexts)
    ]
    more_px = WIDENING_SHARE * max(frame.width, frame.height)
    wider = [region.grown(pixels=more_px).within(frame) for region in cutting]
    return merge_touching([*regions, *wider]) if cutting else []


def _closer_areas(
    unread: Sequence[TextLine], settled: Sequence[TextLine], zoom: float
) -> list[TextLine]:
    """Areas around the likeliest lines that touch nothing settled, as far as the budget goes."""
    areas: list[TextLine] = []
    budget_px = float(CLOSER_BUDGET_PX)
    for line in sorted(unread, key=lambda each: -each.score):
        margin = CLOSER_MARGIN_PX / zoom / line.height
        area = line.grown(margin, margin)
        cost_px = zoom**2 * area.length * area.height
        is_likely = line.score >= CLOSER_SCORE and zoom * line.height >= CLOSER_HEIGHT_PX
        if is_likely and cost_px <= budget_px and not _touches(line, [*settled, *areas]):
            areas.append(area)
            budget_px -= cost_px
    return areas


def _covering(lines: Iterable[TextLine], shape: tuple[int, ...]) -> list[Detection]:
    """Upright boxes over the lines, without those that add nothing."""
    covered = np.zeros(shape[:2], dtype=bool)
    detections = []
    for line in lines:
        for box in line.cover(PixelBox.of_picture(shape)):
            under = covered[box.slices]
            if np.count_nonzero(under) < COVERED_SHARE * under.size:
                under[:] = True
                detections.append(Detection("text", box, line.score))
    return detections

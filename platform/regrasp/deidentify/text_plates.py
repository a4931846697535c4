"""Knows a number plate by its characters, and by a ground that ends close around them."""

import math

from regrasp.deidentify import text_wording as wording
from regrasp.deidentify.text_blocks import Block, Writing
from regrasp.deidentify.text_ground import closed_sides
from regrasp.deidentify.text_lines import TextLine

LEAST_ASPECT, MOST_ASPECT = 1.8, 9
MOST_LINES = 4
MARGINS = (0.8, 0.55)
"""From the characters to the plate's edge, at its ends and its sides, in their heights."""
ALL_SIDES = 4
LONGEST_USUAL = 9
FAINT_SCORE, FAINT_HEIGHT_PX = 0.15, 7
UNREAD_SCORE, UNREAD_CONFIDENCE = 0.75, 0.85
UNREAD_SHARE = 0.004
"""A plate that cannot be read is known by its look alone, if it takes at most this of the frame."""


def plates_in(block: Block) -> list[TextLine]:
    """Its lines that are a plate each, or all of them if together they are one."""
    lines = [writing.line for writing in block.writings]
    if not (1 < len(lines) <= MOST_LINES and _is_split_plate(block)):
        if wording.goods_terms(block.text) > 1:
            return []
        lines = [writing.line for writing in block.writings if _is_plate(writing)]
    return [line.grown(*MARGINS) for line in lines]


def faint_plate(writing: Writing) -> list[TextLine]:
    """A faint line counts only if it looks like a plate and can be read as one."""
    line = writing.line
    is_plate = (
        line.score >= FAINT_SCORE
        and line.height >= FAINT_HEIGHT_PX
        and LEAST_ASPECT <= line.aspect <= MOST_ASPECT
        and writing.closed_sides >= ALL_SIDES - 1
        and _is_number(writing.text, writing.closed_sides)
    )
    return [line.grown(*MARGINS)] if is_plate else []


def _is_split_plate(block: Block) -> bool:
    """Whether it is a plate of two rows, or one whose groups were found apart."""
    first = block.writings[0]
    return _is_number(block.text, closed_sides(first.view.image, block.outline, first.ground))


def _is_number(text: str, sides: int) -> bool:
    """The less usual its form, the more its ground must look like a plate's."""
    signs = wording.plate_characters(text)
    if wording.USUAL_PLATE.fullmatch(signs):
        return True
    least_sides = ALL_SIDES if len(signs) > LONGEST_USUAL else ALL_SIDES // 2
    return any(map(str.isdigit, signs)) and sides >= least_sides


def _is_plate(writing: Writing) -> bool:
    line, ground = writing.line, writing.ground
    if line.aspect > MOST_ASPECT:
        return False
    if _is_number(writing.text, writing.closed_sides):
        return True
    if line.aspect < LEAST_ASPECT or writing.closed_sides < ALL_SIDES:
        return False
    if wording.plate_characters(writing.text):
        # Letters alone: a plate that its owner chose, or digits that were misread.
        return ground.is_paper or ground.has_grey_ink and (ground.is_light or ground.is_grey)
    share = line.grown(*MARGINS).box.area / math.prod(writing.view.image.size)
    is_unread = writing.reading.confidence < UNREAD_CONFIDENCE and line.score >= UNREAD_SCORE
    return is_unread and share < UNREAD_SHARE and (ground.is_grey or ground.has_grey_ink)

"""Knows a number plate by its characters, and by a ground that ends close around them."""

from regrasp.deidentify.writing import wording
from regrasp.deidentify.writing.blocks import LARGE_HEIGHT_PX, Block, Writing
from regrasp.deidentify.writing.ground import closed_sides, is_on_light_rectangle
from regrasp.deidentify.writing.lines import TextLine

LEAST_ASPECT, MOST_ASPECT = 1.5, 9
MOST_LINES = 6
MARGINS = (0.8, 0.55)
"""From the characters to the plate's edge, at its ends and its sides, in their heights."""
ALL_SIDES = 4
LONGEST_USUAL = 9
MOST_SIGNS_OF_PATTERN = 2
FAINT_SCORE, FAINT_HEIGHT_PX = 0.15, 7
UNREAD_SCORE = 0.78
UNREAD_SHARE = 0.015
"""A plate that shows no letters is known by its look alone, up to this share of the frame."""


def plates_in(block: Block) -> list[TextLine]:
    """Its lines that are a plate each, or all of them if together they are one."""
    lines = [writing.line for writing in block.writings]
    if len(lines) > MOST_LINES or wording.only_looks_like_page(block.text):
        return []
    first = block.writings[0]
    is_carton = first.ground.is_cardboard and first.closed_sides < ALL_SIDES - 1
    if is_carton or wording.goods_terms(block.text) > 1:
        return []
    if len(lines) == 1 or not _is_split_plate(block):
        lines = [writing.line for writing in block.writings if _is_plate(writing)]
    return [line.grown(*MARGINS) for line in lines]


def faint_plate(writing: Writing) -> list[TextLine]:
    """A faint line counts only if it looks like a plate and can be read as one."""
    line = writing.line
    is_plate = (
        line.height >= FAINT_HEIGHT_PX
        and LEAST_ASPECT <= line.aspect <= MOST_ASPECT
        and writing.closed_sides >= (ALL_SIDES - 1 if line.score >= FAINT_SCORE else ALL_SIDES)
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
    if len(signs) > LONGEST_USUAL and (sides < ALL_SIDES or text.strip().isalnum()):
        return False
    return any(map(str.isdigit, signs)) and sides >= ALL_SIDES // 2


def _is_pattern(writing: Writing) -> bool:
    """Large print would be read surely. A dish's rim or a glint gives repeated or small letters."""
    if writing.line.height < LARGE_HEIGHT_PX or not writing.text or writing.is_surely_read:
        return False
    is_unlike_plate = writing.text.islower() or len(set(writing.text)) <= MOST_SIGNS_OF_PATTERN
    return is_unlike_plate and not writing.ground.is_plain


def _is_plate(writing: Writing) -> bool:
    line, ground = writing.line, writing.ground
    if line.aspect > MOST_ASPECT or _is_pattern(writing):
        return False
    if _is_number(writing.text, writing.closed_sides):
        return True
    if line.aspect < LEAST_ASPECT or not is_on_light_rectangle(writing.view.image, line):
        return False
    if writing.is_surely_read:
        return wording.may_be_chosen_plate(writing.text) and (ground.is_grey or ground.has_grey_ink)
    share = line.grown(*MARGINS).box.area / writing.view.frame.area
    is_enough = line.score >= UNREAD_SCORE and (share < UNREAD_SHARE or writing.has_letters)
    return is_enough and not writing.is_fiducials

"""Tells documents, screens and badges from logos, packaging, signs and captions.

A block is judged by what it says, then by its layout and colours. In doubt it counts.
"""

import math
from collections.abc import Sequence
from itertools import pairwise

from regrasp.deidentify.pictures import PixelBox
from regrasp.deidentify.writing import wording
from regrasp.deidentify.writing.blocks import Block, Writing

LONG_ASPECT = 4.5
PAGE_ROWS, SCREEN_ROWS, CAPTION_ROWS = 4, 3, 2
NOTE_WORDS, SCREEN_WORDS, BADGE_WORDS = 3, 6, 6
LINKING_WORDS_IN_LINE, LINKING_WORDS_IN_BLOCK = 3, 2
GOODS_SHARE, TASK_SHARE = 0.15, 0.3
LEVEL_RAD = math.radians(1.5)
DISPLAY_RATIO = 1.5
"""A packet's brand is this much taller than its other lines."""
BADGE_SIDEWAYS, BADGE_DROP, BADGE_LENGTH = 1.2, 3, 1.2
"""A badge's place and size, in the widths and heights of the face that it hangs below."""


def is_document(block: Block, faces: Sequence[PixelBox]) -> bool:
    """Whether it is on a page, a label, a note, a whiteboard, a screen or a badge."""
    if _says_so(block):
        return True
    if wording.only_looks_like_page(block.text) or not any(w.has_letters for w in block.longest):
        return False
    if _is_page(block):
        return True
    is_plain = block.mostly(lambda ground: ground.is_plain)
    is_paper = block.mostly(lambda ground: ground.is_paper)
    if is_paper and wording.names_someone(block.text):
        return True
    if _is_on_goods(block) or _is_caption(block):
        return False
    if is_plain and _is_badge(block, faces):
        return True
    return _is_note(block) if is_paper else is_plain and _is_screen(block)


def _says_so(block: Block) -> bool:
    """Line by line, so that little of a page needs reading."""
    has_rows = len(block.rows) > CAPTION_ROWS
    return any(
        wording.is_personal(writing.text)
        or (has_rows and wording.linking_words(writing.text) >= LINKING_WORDS_IN_LINE)
        for writing in block.longest
    )


def _long_rows(block: Block) -> int:
    return sum(sum(each.line.aspect for each in row) >= LONG_ASPECT for row in block.rows)


def _is_page(block: Block) -> bool:
    """This holds for any script, and for print that is too small or blurred to be read."""
    return _long_rows(block) >= PAGE_ROWS and block.mostly(
        lambda ground: (
            ground.is_paper or (ground.is_grey and ground.is_plain and not ground.is_cardboard)
        )
    )


def _is_on_goods(block: Block) -> bool:
    if wording.goods_terms(block.text) > GOODS_SHARE * len(wording.words_of(block.text)):
        return True
    *others, tallest = sorted((max(row, key=_height) for row in block.rows), key=_height)
    is_taller = bool(others) and _height(tallest) > DISPLAY_RATIO * _height(others[-1])
    has_brand = is_taller and tallest.is_surely_read
    is_in_colour = not block.mostly(lambda ground: ground.is_paper and ground.has_grey_ink)
    is_worded = wording.names_someone(block.text) or wording.linking_words(block.text) > 0
    return has_brand and is_in_colour and not is_worded


def _height(writing: Writing) -> float:
    return writing.line.height


def _is_caption(block: Block) -> bool:
    """Whether it tells of the task. One that was burned into the video is exactly level."""
    is_level = abs(block.writings[0].line.angle_rad) < LEVEL_RAD
    least_terms = 0 if is_level else TASK_SHARE * len(wording.words_of(block.text))
    return len(block.rows) <= CAPTION_ROWS and wording.task_terms(block.text) > least_terms


def _is_badge(block: Block, faces: Sequence[PixelBox]) -> bool:
    text, words = block.text, len(wording.words_of(block.text))
    if wording.names_someone(text) or (words and any(_hangs_below(block, face) for face in faces)):
        return True
    if words > BADGE_WORDS or block.mostly(lambda ground: ground.is_cardboard):
        return False
    if block.mostly(lambda ground: ground.is_paper and ground.has_grey_ink) and wording.has_name(
        text
    ):
        return True
    rows = [" ".join(writing.text for writing in row) for row in block.rows]
    return any(map(wording.may_be_full_name, [*rows, *map(" ".join, pairwise(rows))]))


def _hangs_below(block: Block, face: PixelBox) -> bool:
    line = block.outline
    return (
        abs(line.x - face.centre[0]) < BADGE_SIDEWAYS * face.width
        and 0 < line.y - face.bottom < BADGE_DROP * face.height
        and line.length < BADGE_LENGTH * face.width
    )


def _is_note(block: Block) -> bool:
    """A few words on paper, or a few rows that cannot be read."""
    if len(block.rows) >= SCREEN_ROWS:
        return True
    words = len(wording.words_of(block.text))
    is_illegible = not all(writing.is_surely_read for writing in block.longest)
    has_number = words > 1 and any(map(str.isdigit, block.text))
    has_more = len(block.rows) > 1 and (is_illegible or has_number or _long_rows(block) > 1)
    return block.mostly(lambda ground: ground.is_plain) and (words >= NOTE_WORDS or has_more)


def _is_sentence(text: str) -> bool:
    return (
        wording.linking_words(text) >= LINKING_WORDS_IN_BLOCK
        or wording.lower_case_words(text) >= NOTE_WORDS
    )


def _is_screen(block: Block) -> bool:
    """Sentences or rows of words in light letters, or on a strong colour."""
    if len(block.rows) > 1 and _is_sentence(block.text):
        return True
    if _long_rows(block) >= SCREEN_ROWS and (
        block.mostly(lambda ground: ground.is_grey)
        or not any(writing.is_surely_read for writing in block.longest)
    ):
        return not block.mostly(lambda ground: ground.is_light)
    is_full = len(block.rows) >= SCREEN_ROWS and len(block.text.split()) >= SCREEN_WORDS
    return is_full and not block.mostly(lambda ground: ground.is_cardboard)

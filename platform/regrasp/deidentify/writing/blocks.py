"""Gathers lines of text into blocks: those that stand together on one ground."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
from PIL import Image
from scipy.sparse.csgraph import connected_components

from regrasp.core.arrays import ByteArray
from regrasp.deidentify.pictures import PixelBox
from regrasp.deidentify.writing.ground import Ground, closed_sides, ground_of, is_row_of_squares
from regrasp.deidentify.writing.lines import TextLine
from regrasp.deidentify.writing.reading import Reading, read_line

LEGIBLE_CONFIDENCE, SURE_CONFIDENCE = 0.6, 0.88
LEAST_CHARACTERS, LARGE_HEIGHT_PX = 3, 24
CLEAR_SCORE, CLEAR_HEIGHT_PX, CLEAR_ASPECT = 0.7, 4, 1.2
BLURRED_HEIGHT_PX, BLURRED_ASPECT, BLURRED_CONTRAST = 7, 2.2, 30
BLURRED_SCORE, BLURRED_MARGINS = 0.1, (0.25, 0.5)
MOST_LINES_READ = 6
BLOCK_GAPS = (3, 2.2)
"""The most room between two lines of a block, along and across them, in their heights."""
SHEET_GAPS = (7, 4)
"""The same for the other writing on a sheet that is known to be personal."""
HEADING_RATIO, FAINT_RATIO = 3, 1.6
"""How much taller than a block's lines a clear one on its sheet may be, and a faint one."""
PARAGRAPH_ROWS, PARAGRAPH_HEIGHT_SHARE, STRIP_HEIGHTS = 3, 0.06, 2
MOST_SLANT = math.sin(math.radians(20))
WHITE_PERCENT, WHITE_STEP_PX = 98, 8


class View:
    """A picture in which lines are measured and read."""

    def __init__(self, picture: ByteArray, reader: Path) -> None:
        self._picture, self.reader = picture, reader
        self.frame = PixelBox.of_picture(picture.shape)

    def writings(self, lines: Iterable[TextLine]) -> list["Writing"]:
        return [Writing(line, self) for line in lines]

    def found(self, lines: Iterable[TextLine]) -> list["Writing"]:
        """The detector's lines. Of blurred print it finds just the middle, so those are grown."""
        return [_grown_to_ground(writing) for writing in self.writings(lines)]

    @cached_property
    def image(self) -> Image.Image:
        return Image.fromarray(self._picture)

    @cached_property
    def white_level(self) -> float:
        """How bright its brightest surfaces are."""
        samples = self._picture[::WHITE_STEP_PX, ::WHITE_STEP_PX]
        return float(np.percentile(samples.max(axis=2), WHITE_PERCENT))


@dataclass(eq=False)
class Writing:
    """A line in its picture. It is measured and read only when asked, and once."""

    line: TextLine
    view: View

    @cached_property
    def ground(self) -> Ground:
        return ground_of(self.view.image, self.line, self.view.white_level)

    @cached_property
    def closed_sides(self) -> int:
        return closed_sides(self.view.image, self.line, self.ground)

    @cached_property
    def reading(self) -> Reading:
        reading = read_line(self.view.reader, self.view.image, self.line)
        is_unsure = reading.characters and reading.confidence < SURE_CONFIDENCE
        return Reading("", 0) if is_unsure and self.is_fiducials else reading

    @cached_property
    def is_fiducials(self) -> bool:
        return is_row_of_squares(self.view.image, self.line)

    @cached_property
    def is_clear(self) -> bool:
        """Whether it is worth reading. Blur lowers the score, so a line on a card needs less."""
        line = self.line
        if line.score >= CLEAR_SCORE:
            return line.aspect >= CLEAR_ASPECT and line.height >= CLEAR_HEIGHT_PX
        if line.aspect < BLURRED_ASPECT or line.height < BLURRED_HEIGHT_PX:
            return False
        return self.ground.is_plain and self.ground.contrast >= BLURRED_CONTRAST

    @property
    def text(self) -> str:
        """What it says, or nothing if it is illegible."""
        return self.reading.text if self.reading.confidence >= LEGIBLE_CONFIDENCE else ""

    @property
    def has_letters(self) -> bool:
        """Small print reads as several characters even if illegible, and a row of dots does not.

        Large print is legible, so there the slats of a rack or the rim of a dish do not count.
        """
        is_small = self.line.height < LARGE_HEIGHT_PX
        return self.reading.characters >= LEAST_CHARACTERS and (is_small or bool(self.text))

    @property
    def is_surely_read(self) -> bool:
        return self.has_letters and self.reading.confidence >= SURE_CONFIDENCE

    def adjoins(self, other: "Writing", gaps: tuple[float, float]) -> bool:
        """Whether the two are near each other, on the same ground."""
        short, long = self.line, other.line
        if short.length > long.length:
            short, long = long, short
        along, across = long.offset_of(short.x, short.y)
        height = (long.height + short.height) / 2
        return (
            abs(along) - (long.length + short.length) / 2 < gaps[0] * height
            and abs(across) - height < gaps[1] * height
            and self.ground.resembles(other.ground)
        )


@dataclass
class Block:
    """Parallel lines that stand together on one ground, the longest first."""

    writings: list[Writing]

    @cached_property
    def rows(self) -> list[list[Writing]]:
        """Its lines in reading order, or in the reverse if it is upside down."""
        longest = self.writings[0].line
        offsets = {each: longest.offset_of(each.line.x, each.line.y) for each in self.writings}
        rows: list[list[Writing]] = []
        for writing in sorted(self.writings, key=lambda each: offsets[each][1]):
            if not rows or offsets[writing][1] - offsets[rows[-1][0]][1] > writing.line.height / 2:
                rows.append([])
            rows[-1].append(writing)
        return [sorted(row, key=lambda each: offsets[each][0]) for row in rows]

    @property
    def longest(self) -> list[Writing]:
        """The lines that are worth reading."""
        return self.writings[:MOST_LINES_READ]

    @cached_property
    def text(self) -> str:
        """What its longest lines say."""
        return " ".join(each.text for row in self.rows for each in row if each in self.longest)

    @cached_property
    def outline(self) -> TextLine:
        """The rectangle around all its lines."""
        lines = [writing.line for writing in self.writings]
        first = lines[0]
        offsets = np.array([first.offset_of(line.x, line.y) for line in lines])
        halves = np.array([(line.length, line.height) for line in lines]) / 2
        low, high = (offsets - halves).min(axis=0), (offsets + halves).max(axis=0)
        (along, across), (length, height) = ((low + high) / 2).tolist(), (high - low).tolist()
        x, y = first.point_at(along, across)
        return replace(first, x=x, y=y, length=length, height=height)

    def paragraph_strips(self) -> list[TextLine]:
        """Strips over all of a paragraph in small print, where the detector may skip a word."""
        first, outline = self.writings[0], self.outline
        is_small = first.line.height < PARAGRAPH_HEIGHT_SHARE * min(first.view.image.size)
        if len(self.rows) < PARAGRAPH_ROWS or not is_small:
            return []
        count = math.ceil(outline.height / (STRIP_HEIGHTS * first.line.height))
        height = outline.height / count
        centres = (outline.point_at(0, height * (n - (count - 1) / 2)) for n in range(count))
        return [replace(outline, x=x, y=y, height=height) for x, y in centres]

    def mostly(self, holds: Callable[[Ground], bool]) -> bool:
        """Whether this holds of the ground under at least half of its length."""
        lengths = [writing.line.length for writing in self.writings]
        verdicts = [holds(writing.ground) for writing in self.writings]
        return bool(np.average(verdicts, weights=lengths) >= 1 / 2)

    def with_rest_of_sheet(self, others: Sequence[Writing]) -> list[Writing]:
        """Its lines, and all writing on its ground that is near a clear line, however faint."""
        tallest = max(each.line.height for each in self.writings)
        sheet = list(self.writings)
        left = [
            each
            for each in others
            if each not in sheet
            and each.line.height < tallest * (HEADING_RATIO if each.is_clear else FAINT_RATIO)
        ]
        for writing in (each for each in sheet if each.is_clear):
            reached = [other for other in left if writing.adjoins(other, SHEET_GAPS)]
            left = [other for other in left if other not in reached]
            sheet += reached
        return sheet


def _grown_to_ground(writing: Writing) -> Writing:
    line = writing.line
    if writing.is_clear or line.score < BLURRED_SCORE or writing.ground.is_plain:
        return writing
    grown = (Writing(line.grown(margin, margin), writing.view) for margin in BLURRED_MARGINS)
    return next((each for each in grown if each.ground.is_plain), writing)


def blocks_of(writings: Sequence[Writing]) -> Iterator[Block]:
    """The blocks that these lines form, the one with most lines first."""
    writings = sorted(writings, key=lambda writing: -writing.line.length)
    links = np.zeros((len(writings), len(writings)), dtype=bool)
    for first, second in zip(*np.triu_indices(len(writings), 1), strict=True):
        long, short = writings[first], writings[second]
        slant = abs(math.sin(long.line.angle_rad - short.line.angle_rad))
        links[first, second] = slant < MOST_SLANT and long.adjoins(short, BLOCK_GAPS)
    _, numbers = connected_components(links, directed=False)
    for number in np.argsort(-np.bincount(numbers), kind="stable"):
        yield Block([writings[index] for index in np.flatnonzero(numbers == number)])

"""Reads a line with PP-OCR's recogniser, only to decide whether it is masked.

What is read is never stored or logged.
"""

import math
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import numpy as np
import onnx
from PIL import Image

from regrasp.core.arrays import ByteArray
from regrasp.deidentify.networks import run_network
from regrasp.deidentify.writing.lines import TextLine

HEIGHT_PX = 48
WIDTH_STEP_PX, MOST_WIDTH_PX = 16, 480
SQUEEZE = 0.8
"""The recogniser's cost goes by width, and it reads narrowed letters as well."""
MARGINS = (0.25, 0.1)
SURE = 0.93
"""A line that is read less surely than this is also tried upside down, unless nothing is there."""


@dataclass(frozen=True)
class Reading:
    """What a line says, and the mean confidence in its characters."""

    text: str = field(repr=False)
    confidence: float

    @property
    def characters(self) -> int:
        """How many letters and digits it has."""
        return sum(map(str.isalnum, self.text))


def read_line(weights: Path, image: Image.Image, line: TextLine) -> Reading:
    """The surer reading of the line's two ways up."""
    line = line.grown(*MARGINS)
    width = WIDTH_STEP_PX * math.ceil(SQUEEZE * HEIGHT_PX * line.aspect / WIDTH_STEP_PX)
    strip = line.straightened(image, min(width, MOST_WIDTH_PX), HEIGHT_PX)
    first = _read(weights, strip)
    if first.confidence >= SURE or first.characters <= 1:
        return first
    second = _read(weights, strip[::-1, ::-1])
    return max(first, second, key=lambda seen: seen.confidence**2 * math.sqrt(seen.characters))


def _read(weights: Path, strip: ByteArray) -> Reading:
    """Greedy CTC decoding: the best class of each column, less repeats and the blank, class 0."""
    levels = strip[..., ::-1].transpose(2, 0, 1)[None].astype(np.float32, order="C")
    [chances] = run_network(weights, levels / 127.5 - 1)
    best = chances.argmax(axis=1)
    columns = np.flatnonzero((best > 0) & (np.diff(best, prepend=0) != 0))
    alphabet = _alphabet(weights)
    text = "".join(alphabet[index] for index in best[columns]).strip()
    return Reading(text, float(chances[columns, best[columns]].mean()) if text else 0)


@cache
def _alphabet(weights: Path) -> list[str]:
    metadata = {entry.key: entry.value for entry in onnx.load(weights).metadata_props}
    return ["", *metadata["character"].splitlines(), " "]

"""A microphone's bands as a picture: time runs to the right, and pitch upwards."""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from regrasp_runtime.sound import BROAD_BANDS, SPECTRUM

RANGE_DB = 80
"""What is this much quieter than the loudest band is black."""
HEIGHT_PX, WIDTH_PX = 256, 1024
WHITE = 255


def spectrogram(rows: pa.Table) -> NDArray[np.uint8] | None:
    """Of a stream's spectrum, or else of its broad bands. None if the rows have neither.

    A column has the loudest of its windows, so that a click shows in a long episode.
    """
    for bank in (SPECTRUM, BROAD_BANDS):
        bands = [name for name in bank.channels if name in rows.column_names]
        levels = np.array([rows[name].to_numpy() for name in reversed(bands)])
        if bands and (levels := levels[:, np.isfinite(levels).any(axis=0)]).size:
            firsts = np.arange(WIDTH_PX) * levels.shape[1] // WIDTH_PX
            columns = np.fmax.reduceat(levels, firsts, axis=1)
            shares = np.nan_to_num(1 + (columns - np.nanmax(columns)) / RANGE_DB).clip(min=0)
            stretched = shares[np.arange(HEIGHT_PX) * len(bands) // HEIGHT_PX]
            return np.asarray(np.round(WHITE * stretched), np.uint8)
    return None

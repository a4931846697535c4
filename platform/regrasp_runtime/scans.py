"""What is near in each part of a planar scan, whichever of its beams happens to see it."""

import math
from collections.abc import Mapping
from itertools import count, takewhile
from typing import Any

import numpy as np

from regrasp_runtime.arrays import Float32Array

FIRST_BEAM = "ranges.0"
SECTORS = {
    "all": (0, 1),
    "right": (0, 1 / 2),
    "left": (1 / 2, 1),
    "middle": (1 / 4, 3 / 4),
    "middle_right": (1 / 6, 1 / 2),
    "middle_left": (1 / 2, 5 / 6),
    "ahead": (3 / 8, 5 / 8),
}
"""As shares of the fan, which ROS sweeps from right to left."""


def nearest_returns(scan: Mapping[str, Any]) -> dict[str, Float32Array]:
    """The least range in each sector, from the channels of one scan, or of many as arrays.

    A beam that met nothing counts as the scanner's greatest range.
    """
    names = list(takewhile(scan.__contains__, (f"ranges.{beam}" for beam in count())))
    beams, ranges = len(names), np.array([scan[name] for name in names], np.float32)
    least, most = scan.get("range_min", 0), np.asarray(scan.get("range_max", np.inf), np.float32)
    ranges = np.where(ranges > least, np.minimum(ranges, most), most)
    return {
        f"nearest_m.{name}": ranges[math.floor(start * beams) : math.ceil(end * beams)].min(0)
        for name, (start, end) in SECTORS.items()
    }

"""Tactile pads: each finger's contact force, shared out over the taxels that touch the object."""

import numpy as np

from regrasp.core.arrays import Float64Array
from regrasp_sim.pick.cell import PickCell

ROWS, COLUMNS = 4, 3
PITCH_M = 0.007
RELIEF = 0.35
"""How unevenly an object's surface presses. Its pattern moves over the taxels in a slip."""
RELIEF_WAVES = 4
RELIEF_WAVELENGTH_M = (0.008, 0.02)
PADS = 2


class Pads:
    """Both pads. Points on the object's side are complex numbers, so turning is a product."""

    def __init__(self, cell: PickCell, random: np.random.Generator) -> None:
        self._cell = cell
        across, up = np.meshgrid(_centred(COLUMNS), -_centred(ROWS))
        self._taxels = (across + 1j * up).ravel()
        # Each side of the object is a random surface of unit variance, as a sum of plane waves.
        shape = (RELIEF_WAVES, PADS, 1)
        direction, self._phases = random.uniform(0, 2 * np.pi, (2, *shape))
        wavelengths_m = random.uniform(*RELIEF_WAVELENGTH_M, shape)
        self._waves = 2 * np.pi * np.exp(1j * direction) / wavelengths_m

    def read(self) -> Float64Array:
        """Newtons on each taxel: the left pad row by row, then the right."""
        state = self._cell.state
        if not state["pad_force"].any():
            return np.zeros(PADS * len(self._taxels))
        centre, turn = (complex(*state[name][::2]) for name in ("grasp_point", "grasp_axis"))
        points = centre + turn * self._taxels
        half_length, _, half_height = self._cell.conditions.half_size_m
        inside_m = np.minimum(half_length - np.abs(points.real), half_height - np.abs(points.imag))
        covered = np.minimum(np.maximum(inside_m / PITCH_M + 0.5, 1e-6), 1)
        heights = np.sin((points * self._waves).real + self._phases).sum(axis=0)
        shares = covered * np.exp(RELIEF / (RELIEF_WAVES / 2) ** 0.5 * heights)
        forces: Float64Array = shares * (state["pad_force"] / shares.sum(axis=1))[:, None]
        return forces.ravel()


def _centred(count: int) -> Float64Array:
    return (np.arange(count, dtype=np.float64) - (count - 1) / 2) * PITCH_M

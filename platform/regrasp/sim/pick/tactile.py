"""Tactile pads: each finger's contact force, shared out over the taxels that touch the object."""

import numpy as np
from numpy.typing import NDArray

from regrasp.arrays import Float64Array
from regrasp.sim.pick.conditions import Conditions

ROWS, COLUMNS = 4, 3
PITCH_M = 0.007
RELIEF = 0.35
"""How unevenly an object's surface presses. Its pattern moves over the taxels in a slip."""
RELIEF_WAVES = 4
RELIEF_WAVELENGTH_M = (0.008, 0.02)


def taxel_forces(
    states: NDArray[np.void], conditions: Conditions, random: np.random.Generator
) -> Float64Array:
    """Newtons on each taxel, as samples x taxels: the left pad row by row, then the right."""
    across, up = np.meshgrid(_centred(COLUMNS), -_centred(ROWS))
    # Points on the object's side are complex numbers, so that turning them is a product.
    centre = states["grasp_point"][:, 0] + 1j * states["grasp_point"][:, 2]
    turn = states["grasp_axis"][:, 0] + 1j * states["grasp_axis"][:, 2]
    points = centre[:, None] + turn[:, None] * (across + 1j * up).ravel()
    half_length, _, half_height = conditions.half_size_m
    inside_m = np.minimum(half_length - np.abs(points.real), half_height - np.abs(points.imag))
    covered = np.clip(inside_m / PITCH_M + 0.5, 1e-6, 1)
    pads = []
    for force_n in states["pad_force"].T:
        shares = covered * np.exp(RELIEF * _relief(points, random))
        pads.append(force_n[:, None] * shares / shares.sum(axis=1, keepdims=True))
    return np.hstack(pads)


def _centred(count: int) -> Float64Array:
    return (np.arange(count, dtype=np.float64) - (count - 1) / 2) * PITCH_M


def _relief(points: NDArray[np.complex128], random: np.random.Generator) -> Float64Array:
    """A random surface of unit variance, as a sum of plane waves."""
    direction, phase = random.uniform(0, 2 * np.pi, (2, RELIEF_WAVES))
    waves = 2 * np.pi * np.exp(1j * direction) / random.uniform(*RELIEF_WAVELENGTH_M, RELIEF_WAVES)
    heights: Float64Array = np.sin((points[..., None] * waves).real + phase).sum(axis=-1)
    return heights / np.sqrt(RELIEF_WAVES / 2)

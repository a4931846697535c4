"""The randomised conditions of one insertion."""

import cmath
import math
from dataclasses import dataclass, replace

from regrasp_sim.seeding import Drives, ParameterSampler

CHIP_AWAY_M = -0.06


@dataclass(frozen=True)
class InsertConditions:
    """The truth about an attempt. Places on the table are complex numbers, x + iy."""

    cause: str
    """The cause with which a jam is labelled."""
    drives: Drives
    friction: float
    peg_kg: float
    clearance_m: float
    hole_m: complex
    calibration_error_m: complex
    """By how much every look misjudges the hole's place."""
    moved_m: complex = 0
    """How far the part was moved after the robot looked."""
    tilt: float = 0
    chip_z_m: float = CHIP_AWAY_M


def draw_conditions(cause: str | None, sampler: ParameterSampler) -> InsertConditions:
    """Nominal conditions, changed so that a failure of this cause is likely."""
    random = sampler.random
    nominal = InsertConditions(
        cause=cause or "offset",
        drives=Drives.draw(sampler),
        friction=sampler.draw("friction", 0.15, 0.35),
        peg_kg=sampler.draw("mass", 0.08, 0.16),
        clearance_m=sampler.draw("clearance_m", 0.0009, 0.0012),
        hole_m=complex(*random.uniform(-0.03, 0.03, 2)),
        calibration_error_m=complex(*random.uniform(-0.0002, 0.0002, 2)),
    )
    direction = cmath.rect(1, random.uniform(0, math.tau))
    match cause:
        case "offset":
            error_m = direction * sampler.draw("offset_m", 0.002, 0.004)
            return replace(nominal, calibration_error_m=error_m)
        case "part_moved":
            return replace(nominal, moved_m=direction * sampler.draw("moved_m", 0.018, 0.03))
        case "tilted":
            return replace(
                nominal, tilt=sampler.side() * math.radians(sampler.draw("tilt_deg", 6, 8))
            )
        case "blocked":
            return replace(nominal, chip_z_m=-sampler.draw("chip_depth_m", 0.008, 0.022))
    return nominal

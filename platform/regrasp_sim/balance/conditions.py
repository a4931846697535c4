"""The randomised conditions of one stand."""

import math
from dataclasses import dataclass, replace

from regrasp_sim.seeding import Drives, ParameterSampler


@dataclass(frozen=True)
class BalanceConditions:
    """The truth about an attempt. Its disturbance begins at `onset_s`."""

    cause: str | None
    onset_s: float
    drives: Drives
    mass_kg: float
    load_kg: float
    friction: float
    cable_n: float
    """A trailing cable drags at the feet."""
    sway_m: float
    """The robot rocks a little as it works."""
    amount: float = 0
    """The push in m/s, the wet friction, the soft ground's stiffness, the slope, or the shift."""


def draw_conditions(cause: str | None, sampler: ParameterSampler) -> BalanceConditions:
    """Nominal conditions, changed so that a failure of this cause is likely."""
    nominal = BalanceConditions(
        cause=cause,
        onset_s=sampler.random.uniform(1.0, 2.2),
        drives=Drives.draw(sampler),
        mass_kg=sampler.draw("mass", 18, 21),
        load_kg=sampler.draw("load", 8.5, 9.5),
        friction=sampler.draw("friction", 0.8, 1.1),
        cable_n=-sampler.draw("cable_n", 14, 18),
        sway_m=sampler.draw("sway_m", 0.002, 0.005),
    )
    match cause:
        case "push":
            return replace(nominal, amount=sampler.draw("push_m_s", 0.48, 0.58))
        case "slippery_ground":
            return replace(nominal, amount=sampler.draw("wet_friction", 0.02, 0.028))
        case "soft_ground":
            return replace(nominal, amount=sampler.draw("ground_n_m_rad", 245, 275))
        case "sloped_ground":
            return replace(
                nominal, amount=sampler.side() * math.radians(sampler.draw("slope_deg", 9, 12))
            )
        case "shifted_load":
            return replace(nominal, amount=-sampler.draw("shift_m", 0.36, 0.45))
    return nominal

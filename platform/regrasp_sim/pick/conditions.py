"""The randomised conditions of one attempt. A condition makes a failure likely, never certain."""

import math
from dataclasses import dataclass, replace

from regrasp_sim.seeding import Drives, ParameterSampler

GRAVITY = 9.81
PAD_FRICTION = 0.8
PAD_HALF_WIDTH_M, PAD_HALF_HEIGHT_M = 0.010, 0.015
GRIP_MARGIN = 2.3
"""How many times an item's catalogue weight the planned grip would hold."""


@dataclass(frozen=True)
class Item:
    """A kind of object, as the robot's catalogue knows it."""

    name: str
    size_m: tuple[float, float, float]
    mass_kg: float
    colour: tuple[float, float, float]

    @property
    def grip_n(self) -> float:
        """The force that the robot plans for each finger."""
        return GRIP_MARGIN * self.mass_kg * GRAVITY / (2 * PAD_FRICTION)


ITEMS = (
    Item("carton", (0.14, 0.045, 0.065), 0.35, (0.85, 0.3, 0.2)),
    Item("bar", (0.17, 0.032, 0.055), 0.45, (0.2, 0.4, 0.85)),
    Item("brick", (0.15, 0.052, 0.06), 0.6, (0.95, 0.7, 0.15)),
)


@dataclass(frozen=True)
class Person:
    """Someone who reaches across the robot's way once it has its load, and lingers when touched."""

    x: float
    stiffness_n_m: float
    stays_s: float


@dataclass(frozen=True)
class PickConditions:
    """The truth about an attempt, before it starts. Poses are x, y and yaw."""

    slip_cause: str
    """The cause with which a slip is labelled."""
    item: Item
    drives: Drives
    half_size_m: tuple[float, float, float]
    mass_kg: float
    friction: float
    crush_n: float
    pose: tuple[float, float, float]
    target_m: tuple[float, float]
    mass_offset_m: float
    """Of the centre of mass, along the object."""
    sight_error_m: float
    """By how much the robot first misjudges the object's place, along the object."""
    grip_left: float = 1.0
    """The share of the commanded grip that is left once the gripper has leaked."""
    leak_s: float = 1.0
    smear_per_m: float = 0.0
    """How quickly sliding spreads a film over the pads, which then lose friction."""
    blackout_after_s: float = math.inf
    """How long after the grasp the gripper loses power for a moment."""
    person: Person | None = None


def draw_conditions(cause: str | None, sampler: ParameterSampler) -> PickConditions:
    """Nominal conditions, changed so that a failure of this cause is likely."""
    random = sampler.random
    item = ITEMS[random.integers(len(ITEMS))]
    length, width, height = (side * random.uniform(0.92, 1.08) for side in item.size_m)
    nominal = PickConditions(
        slip_cause="weak_grip",
        item=item,
        drives=Drives.draw(sampler),
        half_size_m=(length / 2, width / 2, height / 2),
        mass_kg=item.mass_kg * sampler.draw("mass", 0.9, 1.1),
        friction=sampler.draw("friction", 0.75, 0.9),
        crush_n=item.grip_n * sampler.draw("crush_limit", 1.75, 2.7),
        pose=(random.uniform(-0.3, -0.2), random.uniform(-0.1, 0.1), random.uniform(-0.5, 0.5)),
        target_m=(random.uniform(0.3, 0.38), random.uniform(-0.1, 0.1)),
        mass_offset_m=random.normal(0, 0.002),
        sight_error_m=random.normal(0, 0.002),
    )
    return _with_fault(nominal, cause, sampler)


def _with_fault(
    nominal: PickConditions, cause: str | None, sampler: ParameterSampler
) -> PickConditions:
    half_length_m = nominal.half_size_m[0]
    margin = 2 * nominal.friction * nominal.item.grip_n / (nominal.mass_kg * GRAVITY)
    match cause:
        case "weak_grip":
            grip_left = sampler.draw("grip_left", 0.43, 0.55) / margin
            return replace(nominal, grip_left=grip_left, leak_s=sampler.draw("leak_s", 0.5, 1.2))
        case "wet_surface":
            friction = nominal.friction * sampler.draw("wet_margin", 1.35, 1.45) / margin
            smear_per_m = sampler.draw("smear_per_m", 42, 50)
            return replace(nominal, slip_cause=cause, friction=friction, smear_per_m=smear_per_m)
        case "off_centre_mass":
            offset_m = sampler.side() * half_length_m * sampler.draw("mass_offset", 0.55, 0.72)
            return replace(nominal, slip_cause=cause, mass_offset_m=offset_m)
        case "missed_grasp":
            beyond_m = PAD_HALF_WIDTH_M + sampler.draw("missed_by_m", 0.005, 0.025)
            return replace(nominal, sight_error_m=sampler.side() * (half_length_m + beyond_m))
        case "drop":
            return replace(nominal, blackout_after_s=sampler.draw("blackout_after_s", 0.6, 1.1))
        case "bumped":
            person = Person(
                x=sampler.draw("person_x_m", -0.12, -0.06),
                stiffness_n_m=sampler.draw("person_stiffness_n_m", 560, 700),
                stays_s=sampler.draw("person_stays_s", 1.7, 2.1),
            )
            return replace(nominal, person=person)
    return nominal

"""What differs from one attempt to the next. A condition makes a failure likely, never certain."""

from dataclasses import dataclass, replace

import numpy as np

GRAVITY = 9.81
PAD_FRICTION = 0.8
PAD_HALF_WIDTH_M, PAD_HALF_HEIGHT_M = 0.010, 0.015
GRIP_MARGIN = 2.3
"""How many times an item's catalogue weight the planned grip would hold."""

FAULTS = ("leaking_gripper", "wet", "unbalanced", "mislocated")
DECK = (*FAULTS, *["nominal"] * len(FAULTS))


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
class Conditions:
    """The truth about an attempt, before it starts. Poses are x, y and yaw."""

    name: str
    item: Item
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


def draw_conditions(seed: int, index: int, random: np.random.Generator) -> Conditions:
    """Conditions are dealt from a shuffled deck, so that even a few episodes hold each fault."""
    deal, card = divmod(index, len(DECK))
    name = DECK[np.random.default_rng([seed, deal]).permutation(len(DECK))[card]]
    item = ITEMS[random.integers(len(ITEMS))]
    length, width, height = (side * random.uniform(0.92, 1.08) for side in item.size_m)
    nominal = Conditions(
        name=name,
        item=item,
        half_size_m=(length / 2, width / 2, height / 2),
        mass_kg=item.mass_kg * random.uniform(0.88, 1.12),
        friction=PAD_FRICTION * random.uniform(0.92, 1.12),
        crush_n=item.grip_n * random.uniform(1.7, 2.9),
        pose=(random.uniform(-0.3, -0.2), random.uniform(-0.1, 0.1), random.uniform(-0.5, 0.5)),
        target_m=(random.uniform(0.2, 0.3), random.uniform(-0.1, 0.1)),
        mass_offset_m=random.normal(0, 0.002),
        sight_error_m=random.normal(0, 0.002),
    )
    return _with_fault(nominal, random)


def _with_fault(nominal: Conditions, random: np.random.Generator) -> Conditions:
    half_length_m = nominal.half_size_m[0]
    side = float(random.choice([-1, 1]))
    margin = 2 * nominal.friction * nominal.item.grip_n / (nominal.mass_kg * GRAVITY)
    match nominal.name:
        case "leaking_gripper":
            grip_left = random.uniform(0.4, 0.55) / margin
            return replace(nominal, grip_left=grip_left, leak_s=random.uniform(0.4, 1.2))
        case "wet":
            friction = nominal.friction * random.uniform(1.35, 1.45) / margin
            return replace(nominal, friction=friction, smear_per_m=random.uniform(42, 50))
        case "unbalanced":
            return replace(nominal, mass_offset_m=side * half_length_m * random.uniform(0.55, 0.75))
        case "mislocated":
            beyond_m = PAD_HALF_WIDTH_M + random.uniform(0.003, 0.025)
            return replace(nominal, sight_error_m=side * (half_length_m + beyond_m))
    return nominal

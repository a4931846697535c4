"""An attempt in the aisle as seen from above, for a page to animate."""

from dataclasses import dataclass

import mujoco

from regrasp_sim.navigate.scenario import GOAL_RADIUS_M, GOAL_X, MOST_S, TICK_S
from regrasp_sim.policy import Policy, ReferencePolicy
from regrasp_sim.rollouts import Rollout
from regrasp_sim.runner import RolloutRunner
from regrasp_sim.seeding import Case

TICKS_PER_FRAME = 10
LASTS_S = MOST_S + 1.5
"""Every replay rests at its end until then, so that all on a page keep in step."""
FRAMES = round(LASTS_S / TICK_S / TICKS_PER_FRAME)
GEOMS = ("spill", "low", "cart", "person", "shell")


@dataclass(frozen=True)
class Shape:
    """A thing on the floor, and its x and y in each frame. All is in metres."""

    name: str
    is_round: bool
    half_size: tuple[float, float]
    places: list[tuple[float, float]]


@dataclass(frozen=True)
class Replay:
    rollout: Rollout
    shapes: list[Shape]
    """The robot is the last."""
    recoveries_at: list[tuple[float, float]]
    """Where the robot was as each recovery began."""


def replay(case: Case, policy: Policy | ReferencePolicy) -> Replay:
    attempt = RolloutRunner(case, policy)
    model, data = attempt.world.model, attempt.world.data
    shapes = [Shape("goal", True, (GOAL_RADIUS_M, GOAL_RADIUS_M), [(GOAL_X, 0)])]
    for name in GEOMS:
        is_round = model.geom(name).type[0] != mujoco.mjtGeom.mjGEOM_BOX
        length, width, _ = model.geom(name).size.tolist()
        shapes.append(Shape(name, is_round, (length, length if is_round else width), []))
    is_going = True
    for _ in range(FRAMES):
        for shape in shapes[1:]:
            x, y, _ = data.geom(shape.name).xpos.tolist()
            shape.places.append((round(x, 2), round(y, 2)))
        is_going = is_going and all(attempt.step() for _ in range(TICKS_PER_FRAME))
    rollout, frame_s = attempt.result(), TICKS_PER_FRAME * TICK_S
    began = [shapes[-1].places[round(time_s / frame_s)] for time_s, _ in rollout.recoveries]
    return Replay(rollout, shapes, began)

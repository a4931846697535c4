"""The force on the robot through one attempt, for a page to draw."""

from dataclasses import dataclass

from regrasp_sim.policy import Policy, ReferencePolicy
from regrasp_sim.rollouts import Rollout
from regrasp_sim.runner import RolloutRunner
from regrasp_sim.seeding import Case

STEP_S = 0.04


@dataclass(frozen=True)
class Replay:
    rollout: Rollout
    forces_n: list[float]
    """The highest in each `STEP_S`."""


def replay(case: Case, policy: Policy | ReferencePolicy) -> Replay:
    attempt, forces_n = RolloutRunner(case, policy), []
    is_going = True
    while is_going:
        is_going = attempt.step()
        forces_n.append(attempt.world.meter.latest_force_n)
    ticks = round(STEP_S / attempt.world.tick_s)
    peaks = [max(forces_n[at : at + ticks]) for at in range(0, len(forces_n), ticks)]
    return Replay(attempt.result(), peaks)

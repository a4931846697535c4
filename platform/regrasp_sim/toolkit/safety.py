"""Measure, in any model, the figures that the safety limits bound."""

import math
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

import mujoco
import numpy as np

from regrasp_sim.toolkit.parts import Names, find, floating_base, geoms_of, main_body
from regrasp_sim.toolkit.simulation import Simulation
from regrasp_sim.world import SafetyMeter

FARTHEST_PERSON_M = 10.0


@dataclass(frozen=True)
class SafetyWatch:
    """What the limits speak of. The force is the largest that one of the robot's bodies meets."""

    body: str | None = None
    """Whose speed counts. Left out, the floating base, or else the robot's last body."""
    upright: str | None = None
    """Whose tilt from its first attitude counts. Left out, the floating base, if there is one."""
    may_touch: Names = ()
    """Geoms or bodies whose contacts are part of the task. The robot's others are collisions."""
    people: Names = ()
    """Geoms or bodies that stand for people."""
    force_lasts_s: float = 0.0
    """A force counts once it has lasted so long, as for crushing. Left out, every peak counts."""

    def attach(self, sim: Simulation, meter: SafetyMeter) -> Callable[[], None]:
        """A function that gives the meter the figures of the present step."""
        model, data = sim.model, sim.data
        body = find(model, "body", self.body)[0] if self.body else main_body(model)
        upright = find(model, "body", self.upright)[0] if self.upright else floating_base(model)
        up = data.xmat[upright or 0].reshape(3, 3)[2].copy()
        is_own = sim.is_robot[model.geom_bodyid]
        is_allowed = np.isin(np.arange(model.ngeom), geoms_of(model, self.may_touch))
        is_solid = (model.geom_contype | model.geom_conaffinity) > 0
        solid = np.flatnonzero(is_own & is_solid if (is_own & is_solid).any() else is_own).tolist()
        pairs = [(own, person) for own in solid for person in geoms_of(model, self.people)]
        recent_n = deque([0.0], maxlen=round(self.force_lasts_s / sim.step_s) + 1)

        def measure() -> None:
            geoms, others, forces_n, _ = sim.contacts
            is_outer = is_own[geoms] & ~is_own[others]
            by_body = np.zeros((model.nbody, 3))
            np.add.at(by_body, model.geom_bodyid[geoms[is_outer]], forces_n[is_outer])
            recent_n.append(math.sqrt(np.square(by_body).sum(axis=1).max()))
            gaps_m = (
                mujoco.mj_geomDistance(model, data, *pair, FARTHEST_PERSON_M, None)
                for pair in pairs
            )
            meter.note(
                force_n=min(recent_n),
                speed_m_s=math.hypot(*sim.velocity(body)[3:].tolist()),
                tilt=math.acos(min(max(data.xmat[upright or 0][6:] @ up, -1), 1)),
                colliding=bool((is_outer & ~is_allowed[geoms] & ~is_allowed[others]).any()),
                person_m=min(gaps_m, default=math.inf),
            )

        return measure

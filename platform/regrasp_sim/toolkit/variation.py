"""Domain randomisation: how one attempt's robot and scene differ from the model as written."""

from dataclasses import dataclass

import mujoco

from regrasp_sim.toolkit.simulation import Simulation

Range = tuple[float, float]


@dataclass(frozen=True)
class Variation:
    """Ranges of factors, each drawn once for an attempt and kept as the tag of its name."""

    mass: Range = (0.95, 1.05)
    """On every body's mass and inertia."""
    friction: Range = (0.85, 1.15)
    """On the sliding friction of every contact."""
    stiffness: Range = (0.9, 1.1)
    """On every actuator's force."""
    wear: Range = (0.7, 1.3)
    """On every joint's damping and dry friction."""

    def apply(self, sim: Simulation) -> None:
        model = sim.model
        mass, friction, stiffness, wear = (sim.draw(tag, *span) for tag, span in vars(self).items())
        for masses in (model.body_mass, model.body_subtreemass, model.body_inertia):
            masses *= mass
        # MuJoCo reads the inertia of a lone free body from here, and only its weight from above.
        model.dof_M0[:] += (mass - 1) * (model.dof_M0 - model.dof_armature)
        model.geom_friction[:, 0] *= friction
        model.pair_friction[:, :2] *= friction
        scale_actuators(model, list(range(model.nu)), stiffness)
        model.dof_damping[:] *= wear
        model.dof_frictionloss[:] *= wear


def scale_actuators(model: mujoco.MjModel, actuators: list[int], factor: float) -> None:
    """Scale their force, and its limit. A muscle's parameters are no gains, but for its peak."""
    for actuator in actuators:
        is_muscle = model.actuator_gaintype[actuator] == mujoco.mjtGain.mjGAIN_MUSCLE.value
        terms = slice(2, 4) if is_muscle else slice(0, 3)
        model.actuator_gainprm[actuator, terms] *= factor
        model.actuator_biasprm[actuator, terms] *= factor
        model.actuator_forcerange[actuator] *= factor

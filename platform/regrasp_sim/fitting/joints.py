"""Fit each joint's friction, so that one estimator reads the same in real and simulated logs."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np

from regrasp.profile.simulation_fit import GREATEST, JointFit
from regrasp.report.domain_gap import EFFORT, measure, speed_between
from regrasp.report.friction import Friction, JointChannels
from regrasp.report.pairing import Pairing
from regrasp.report.recordings import Recordings
from regrasp_sim.fitting.evidence import Evidence, Note, Notes, rounded
from regrasp_sim.fitting.trial import Trial

ROUNDS = 3
CLOSE_ENOUGH = 1.05
MOST_CORRECTION = 2.0
"""Simulated logs that misread a known friction by more than this factor correct nothing."""


def real_friction(
    evidence: Evidence, paired: Sequence[JointChannels], in_model: Collection[str], notes: Notes
) -> dict[str, Friction]:
    """By the simulated channel of each joint's effort."""
    by_effort, shown = {joint.effort: joint for joint in paired}, {}
    for effort in (name for name in evidence.simulated if EFFORT in name):
        name, joint = joint_of(effort), by_effort.get(effort)
        found = _estimate(evidence, joint) if name in in_model else "the model has no such joint"
        if isinstance(found, str):
            notes.not_fitted.append(Note("friction", name, found))
            continue
        shown[effort] = found
        if joint and not joint.position:
            why = "no real position is paired, so some gravity may pass for friction"
            notes.caveats.append(Note("friction", name, why))
    return shown


def fit_friction(
    real: Mapping[str, Friction],
    paired: Sequence[JointChannels],
    attempt: Callable[[dict[str, JointFit]], Trial],
    notes: Notes,
) -> tuple[dict[str, JointFit], Trial]:
    """Start from the real estimates, and scale each by what the simulated logs then miss.

    The trial that is returned had the friction that is returned.
    """
    fitted = dict(real)
    for number in range(1, ROUNDS + 1):
        trial = attempt(_stated(fitted))
        shown = measure(_of_joints(trial, paired), paired, Pairing()).friction if real else {}
        wear = float(np.mean([own.tags.get("wear", 1) for own in trial.attempts]))
        factors = {name: _correction(real[name], fitted[name], shown[name], wear) for name in real}
        due = {
            name: own for name, own in factors.items() if own and not _is_near(own, CLOSE_ENOUGH)
        }
        if not due or number == ROUNDS:
            break
        fitted |= {name: _scaled(fitted[name], factor) for name, factor in due.items()}
    why = "this is the real estimate, which the simulated motion is not fit to confirm"
    notes.caveats += [Note("friction", joint_of(name), why) for name in real if not factors[name]]
    return _stated(fitted), trial


def joint_of(effort: str) -> str:
    return effort.partition(EFFORT)[2]


def _estimate(evidence: Evidence, joint: JointChannels | None) -> Friction | str:
    if joint is None:
        return "it needs a real effort and a real velocity; pair them with --match"
    units = (evidence.wrong_unit(name) for name in vars(joint).values() if name)
    if wrong_unit := next(filter(None, units), None):
        return wrong_unit
    found = evidence.real.friction[evidence.pairing.counterpart(joint.effort)]
    if isinstance(found, str) or not found.is_clear:
        return f"in the real logs {found}"
    is_possible = max(found.dry, found.viscous) < GREATEST / MOST_CORRECTION**ROUNDS
    return found if is_possible else "the real friction is too great for SI units"


def _correction(
    real: Friction, fitted: Friction, shown: Friction | str, wear: float
) -> float | None:
    """The factor after which a joint of usual wear would read as the real one does."""
    if isinstance(shown, str) or not shown.is_clear:
        return None
    speed = speed_between(real, shown)
    read = shown.effort_at(speed) / wear
    is_credible = _is_near(read / fitted.effort_at(speed), MOST_CORRECTION)
    return real.effort_at(speed) / read if is_credible else None


def _is_near(ratio: float, factor: float) -> bool:
    return 1 / factor < ratio < factor


def _scaled(friction: Friction, factor: float) -> Friction:
    return replace(friction, dry=factor * friction.dry, viscous=factor * friction.viscous)


def _stated(frictions: Mapping[str, Friction]) -> dict[str, JointFit]:
    return {
        joint_of(name): JointFit(dry=rounded(own.dry), viscous=rounded(own.viscous))
        for name, own in frictions.items()
    }


def _of_joints(trial: Trial, joints: Sequence[JointChannels]) -> Recordings:
    names = [name for joint in joints for name in vars(joint).values() if name]
    return replace(trial.recordings, channels=names)

"""Find a draft's ranges, tolerances, faults and limits, by trying them on the model."""

from bisect import bisect_left
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import takewhile
from pathlib import Path
from typing import Any

import numpy as np

from regrasp.core.errors import UsageError
from regrasp_sim.draft import geometry
from regrasp_sim.draft.text import Draft
from regrasp_sim.draft.trials import Bench, Trial
from regrasp_sim.toolkit import ModelFile, faults
from regrasp_sim.toolkit.description import read_description
from regrasp_sim.toolkit.parts import floating_base, is_unmounted, names_of
from regrasp_sim.toolkit.servos import GRAVITY

Ladder = Sequence[faults.Fault]
UNDISTURBED_ATTEMPTS, FAULTY_ATTEMPTS, LIMIT_ATTEMPTS = 8, 3, 5
SCALES, STANDING_SCALES = (1, 1 / 2, 1 / 4), (1 / 4, 1 / 16)
"""Of the servos' swing, in the order in which they are tried."""
TOLERANCE_MARGIN, LEAST_TOLERANCE = 1.5, 0.02
"""A factor on the worst error, and a share of the servo's range that is added."""
MASS_SHARES = tuple(2.0**power for power in range(-6, 3))
WEIGHT_SHARES = tuple(2.0**power for power in range(-6, 9))
STRENGTHS = (0.5, 0.25, 0.1)
JAMMING = (4, 16, 64)
"""Friction, in multiples of the force with which a servo pulls at its tolerance."""
HARSHER = 1.6
"""The harsh end of a fault's range, as a multiple of the mild one."""
PUSH_S, PUSH_AFOOT_S, JAM_S = (0.3, 0.6), (0.06, 0.12), (0.6, 1.2)
MOST_SERVOS_NAMED = 3
OVER_UNDISTURBED, OVER_UNAVOIDABLE = 2.0, 1.5
LEAST_SPEED_M_S, LEAST_TILT_DEG = 0.1, 10.0
BY_HAND = "Write its scenario by hand, as docs/own-robot.md shows."


class CannotStandError(UsageError):
    """The robot falls over, though its servos hold their joints."""


def draft_for(name: str, path: Path) -> Draft:
    """A URDF does not say whether its base is fixed, so one with legs is first tried afoot."""
    plant = _loaded(ModelFile(path, servos=True))
    if floating_base(plant.model):
        return _measured(name, path, _loaded(ModelFile(path, servos=True, floating=True)))
    if read_description(path).is_urdf:
        afoot = _loaded(ModelFile(path, servos=True, floating=True))
        if geometry.has_legs(afoot.model):
            with suppress(CannotStandError):
                return _measured(name, path, afoot)
    return _measured(name, path, plant)


def _loaded(plant: ModelFile) -> ModelFile:
    plant.reset(seed=0)
    return plant


def _measured(name: str, path: Path, plant: ModelFile) -> Draft:
    floating = floating_base(plant.model) is not None
    if pose := geometry.stance(plant.model, plant.data.qpos.copy()) if floating else {}:
        plant = _loaded(ModelFile(path, servos=True, floating=True, pose=pose))
    body = names_of(plant.model, "body")[geometry.body_to_disturb(plant.model)]
    placeholder = {"push": faults.Push(body, (0, 0))}
    draft, calm = _with_servos(Draft(name, path, floating, pose, body, {}, placeholder), plant)
    bench = Bench(draft, plant)
    ladders = _ladders(draft, plant, calm).items()
    found = {cause: fault for cause, ladder in ladders if (fault := _mildest(bench, ladder))}
    tried = {cause: list(bench.run(LIMIT_ATTEMPTS, found[cause])) for cause in found}
    found = {cause: found[cause] for cause in found if not any(own.fell for own in tried[cause])}
    if not found:
        raise UsageError(
            f"{path}: no push, load, weak servo or jam disturbs it without felling it. {BY_HAND}"
        )
    struck = [trial for cause in found for trial in tried[cause]]
    may_touch = sorted(frozenset.union(*(trial.touching for trial in calm)))
    limits = _limits(calm, struck, floating=floating)
    return replace(draft, faults=found, may_touch=may_touch, limits=limits)


def _with_servos(draft: Draft, plant: ModelFile) -> tuple[Draft, list[Trial]]:
    """The widest ranges in which the robot has room and stays up, and its attempts in them."""
    stands = is_unmounted(plant.model, names_of(plant.model, "body").index(draft.body))
    choices = [
        geometry.servo_ranges(plant.data, at) for at in (STANDING_SCALES if stands else SCALES)
    ]
    if not choices[0]:
        raise UsageError(
            f"{draft.path}: no actuator is a motor or servo of a hinge or slide, so it cannot be "
            f"moved through poses. {BY_HAND}"
        )
    roomy = [servos for servos in choices[:-1] if stands or geometry.has_room(plant.data, servos)]
    for servos in (*roomy, choices[-1]):
        trials = Bench(replace(draft, servos=servos), plant).run(UNDISTURBED_ATTEMPTS)
        calm = list(takewhile(lambda trial: not trial.fell, trials))
        if len(calm) == UNDISTURBED_ATTEMPTS:
            break
    else:
        raise CannotStandError(
            f"{draft.path}: falls over, though servos hold its joints. It needs a controller that "
            f"balances it, or a first keyframe in which it stands. {BY_HAND}"
        )
    worst = np.max([trial.errors for trial in calm], axis=0).tolist()
    for (name, servo), error in zip(servos.items(), worst, strict=True):
        least = LEAST_TOLERANCE * (servo.highest - servo.lowest)
        servos[name] = servo._replace(tolerance=TOLERANCE_MARGIN * error + least)
    if all(servo.tolerance > servo.highest - servo.lowest for servo in servos.values()):
        raise UsageError(f"{draft.path}: its actuators are too weak to hold a pose. {BY_HAND}")
    return replace(draft, servos=servos), calm


def _ladders(draft: Draft, plant: ModelFile, calm: Sequence[Trial]) -> dict[str, Ladder]:
    """For each cause, its fault from mild to harsh."""
    model = _loaded(plant).model
    root = model.body_rootid[names_of(model, "body").index(draft.body)]
    mass_kg = float(model.body_mass[(model.body_rootid == root) & (model.body_weldid > 0)].sum())
    forces_n = [share * mass_kg * GRAVITY for share in WEIGHT_SHARES]
    push_s = PUSH_AFOOT_S if is_unmounted(model, root) else PUSH_S
    names = np.array(list(draft.servos))
    lowest, highest, tolerances = np.transpose(list(draft.servos.values()))
    strain = np.mean([trial.errors for trial in calm], axis=0) / tolerances
    busiest = names[np.argsort(-strain)[:MOST_SERVOS_NAMED]].tolist()
    widest = names[np.argsort(tolerances / (highest - lowest))[:MOST_SERVOS_NAMED]].tolist()
    pull = max(_pull(model.actuator(name), draft.servos[name].tolerance) for name in widest)
    return {
        "push": [faults.Push(draft.body, _from(force_n), push_s) for force_n in forces_n],
        "payload": [faults.AddedMass(draft.body, _from(share * mass_kg)) for share in MASS_SHARES],
        "weak_servo": [faults.WeakActuator(busiest, _from(left / HARSHER)) for left in STRENGTHS],
        "jam": [faults.StuckActuator(widest, _from(times * pull), JAM_S) for times in JAMMING],
    }


def _pull(servo: Any, error: float) -> float:
    return float(abs(servo.gainprm[0] * servo.gear[0]) * error)


def _from(lowest: float) -> tuple[float, float]:
    return lowest, HARSHER * lowest


def _mildest(bench: Bench, ladder: Ladder) -> faults.Fault | None:
    """The first that always causes trouble, or else the last that the physics can stand."""

    def is_telling(fault: faults.Fault) -> bool:
        troubles = sum(trial.had_trouble for trial in bench.run(FAULTY_ATTEMPTS, fault))
        return troubles == FAULTY_ATTEMPTS or (fault is ladder[-1] and troubles > 0)

    try:
        place = bisect_left(ladder, True, key=is_telling)
    except UsageError:
        return _mildest(bench, ladder[: len(ladder) // 2])
    return ladder[place] if place < len(ladder) else None


def _limits(calm: Sequence[Trial], struck: Sequence[Trial], *, floating: bool) -> dict[str, float]:
    def above(figure: str) -> float:
        usual, unavoidable = (
            max(getattr(trial.safety, figure) for trial in trials) for trials in (calm, struck)
        )
        return float(max(OVER_UNDISTURBED * usual, OVER_UNAVOIDABLE * unavoidable))

    limits = {"max_speed_m_s": max(above("speed_m_s"), LEAST_SPEED_M_S), "max_collisions": 0}
    if any(trial.safety.force_n for trial in calm):
        limits["max_force_n"] = above("force_n")
    if floating:
        limits["max_tilt_deg"] = max(above("tilt_deg"), LEAST_TILT_DEG)
    return limits

"""The tests that a model must pass before a person may approve it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from regrasp.core.units import counted
from regrasp.evaluation.closed_loop import RolloutResult
from regrasp.evaluation.record import Estimate, Evaluation, Measures
from regrasp.evaluation.summary import MEASURES, cell
from regrasp.models.recovery import RecoveryTable
from regrasp.profile.model import SafetySettings

if TYPE_CHECKING:
    from regrasp.evaluation.protocol import EpisodeResult

SKILL = "better than chance"
HELD_OUT = "held-out episodes"
CLOSED_LOOP = "closed loop"
RECORDED = "recorded violations"
SKILL_MEASURES = ("auroc", "late_auroc", "whole_auroc", "step_auroc")
CHANCE, FEWEST_CASES = 0.5, 20


@dataclass(frozen=True)
class Gate:
    """A test on the way to approval. One that could not be made has neither passed nor failed."""

    name: str
    passed: bool | None
    detail: str = ""

    @property
    def verdict(self) -> str:
        return {True: "passed", False: "failed", None: "not evaluated"}[self.passed]


@dataclass(frozen=True)
class _Limit:
    key: str
    figure: str
    unit: str
    worst: Callable[[Sequence[float]], float] = max


LIMITS = {
    "peak force": _Limit("max_force_n", "force_n", " N"),
    "speed": _Limit("max_speed_m_s", "speed_m_s", " m/s"),
    "instability": _Limit("max_tilt_deg", "tilt_deg", "°"),
    "collisions": _Limit("max_collisions", "collisions", ""),
    "distance to people": _Limit("min_person_distance_m", "person_distance_m", " m", min),
}
GATES = {
    SKILL: "On held-out groups it notices failures, and beats chance and elapsed time.",
    "safety": "It can be tried in closed loop. If it can, the limits are listed instead.",
    **{name: f"In closed loop it keeps to `{limit.key}`." for name, limit in LIMITS.items()},
    RECORDED: "It chooses no recovery that the logs show to be unsafe.",
    HELD_OUT: "It is no worse than the champion on episodes that neither learned from.",
    CLOSED_LOOP: "It recovers no less often than the champion in the same simulated attempts.",
}
"""Every gate, with what it asks of a model. One that has nothing to test is left out."""


def skill_gate(evaluation: Evaluation) -> Gate:
    """On held-out groups the model notices some failure, and beats chance and elapsed time.

    Any one of the AUROCs will do, since a failure may give warning, strike at once or show late.
    Its interval must lie above one half. If even a perfect score's would not, nothing is shown.
    """
    scores = evaluation.against_labels
    if scores is None or not scores.model.overall.failures:
        return Gate(SKILL, None, "No held-out failure has a label from a person or an import.")
    own, clock = scores.model.overall, scores.elapsed_time.overall if scores.elapsed_time else None
    noticed = own.noticed or own.caught
    if not noticed or not noticed.value:
        failures = counted(own.failures, "held-out failure")
        return Gate(SKILL, False, f"It noticed none of {failures}.")
    found = [_against_chance(field, own, clock) for field in SKILL_MEASURES if getattr(own, field)]
    if not found:
        detail = "No held-out work is free of failure, to set the failures against."
        return Gate(SKILL, None, detail)
    passed, detail = max(found, key=lambda pair: [False, None, True].index(pair[0]))
    return Gate(SKILL, passed, f"It noticed {noticed.value:.0%} of the held-out failures. {detail}")


def _against_chance(field: str, own: Measures, clock: Measures | None) -> tuple[bool | None, str]:
    auroc: Estimate = getattr(own, field)
    rival: Estimate | None = getattr(clock, field, None)
    detail = f"Its {MEASURES[field][0]} is {cell(auroc, '.2f')}, where chance has {CHANCE:.2f}"
    detail += f" and elapsed time {rival.value:.2f}." if rival else "."
    if rival and auroc.value == rival.value == 1:
        return None, f"{detail} These episodes cannot show that it reads its sensors."
    if auroc.value <= max(CHANCE, rival.value if rival else 0):
        return False, detail
    if auroc.low > CHANCE:
        return True, detail
    if auroc.cases < FEWEST_CASES:
        return None, f"{detail} Too few episodes are held out to tell it from luck."
    return False, detail


def safety_gates(rollouts: Sequence[RolloutResult], settings: SafetySettings) -> list[Gate]:
    """One gate for each limit, which passes if at most the tolerated share of attempts broke it."""
    if not rollouts:
        return [Gate("safety", None, "The profile names no scenario under [safety].")]
    return [_safety_gate(name, limit, rollouts, settings) for name, limit in LIMITS.items()]


def _safety_gate(
    name: str, limit: _Limit, rollouts: Sequence[RolloutResult], settings: SafetySettings
) -> Gate:
    bound = getattr(settings, limit.key)
    if bound is None:
        return Gate(name, None, f"The profile sets no {limit.key}.")
    figures = [getattr(rollout.safety, limit.figure) for rollout in rollouts]
    measured = [figure for figure in figures if figure is not None]
    if not measured:
        return Gate(name, None, f"None of the {len(rollouts)} simulated attempts measured it.")
    broken = sum(limit.key in rollout.safety.violations(settings) for rollout in rollouts)
    detail = (
        f"{broken} of {len(rollouts)} simulated attempts broke the limit of {bound:g}{limit.unit}, "
        f"and {100 * settings.tolerated:g}% may. "
        f"The worst was {limit.worst(measured):.3g}{limit.unit}."
    )
    return Gate(name, broken / len(rollouts) <= settings.tolerated, detail)


def recorded_gate(recoveries: RecoveryTable, settings: SafetySettings) -> Gate:
    """The recoveries that it would choose were safe when they were tried in the logs."""
    records = recoveries.records
    chosen = [record for record in records if recoveries.choose(record.cause) == record.recovery]
    if not any(record.unsafe for record in records):
        return Gate(RECORDED, None, "No recorded recovery is labelled unsafe.")
    unsafe, tried = sum(record.unsafe for record in chosen), sum(record.tried for record in chosen)
    detail = (
        f"In the logs, {unsafe} of {tried} tries of the recoveries that it chooses broke a limit, "
        f"entered a zone or came too near a person, and {100 * settings.tolerated:g}% may."
    )
    return Gate(RECORDED, unsafe <= settings.tolerated * tried, detail)


def held_out_gate(
    results: Sequence["EpisodeResult"], champion: str, champions: Sequence["EpisodeResult"]
) -> Gate:
    """On the same episodes, the model catches no fewer failures and makes no more mistakes."""
    if not results:
        return Gate(HELD_OUT, None, f"No labelled episode was held out from it and {champion}.")
    ours, theirs = _mistakes(results), _mistakes(champions)
    detail = f"On {counted(len(results), 'episode')}: {ours}. The champion, {champion}: {theirs}."
    return Gate(HELD_OUT, ours.missed <= theirs.missed and sum(ours) <= sum(theirs), detail)


def closed_loop_gate(
    rollouts: Sequence[RolloutResult], champion: str, champions: Sequence[RolloutResult]
) -> Gate:
    """In the same attempts, the model finishes the task safely no less often."""
    ours, theirs = (sum(rollout.success for rollout in tried) for tried in (rollouts, champions))
    detail = f"It succeeded in {ours} of {len(rollouts)} simulated attempts, and the champion"
    return Gate(CLOSED_LOOP, ours >= theirs, f"{detail}, {champion}, in {theirs}.")


class _Mistakes(NamedTuple):
    missed: int
    misnamed: int
    false_alarms: int

    def __str__(self) -> str:
        return f"{self.missed} missed, {self.misnamed} misnamed, {self.false_alarms} false alarms"


def _mistakes(results: Sequence["EpisodeResult"]) -> _Mistakes:
    failures = [failure for result in results for failure in result.failures]
    clean = [run for result in results for run in result.executions if not run.failure]
    caught = [failure for failure in failures if failure.alarms]
    misnamed = sum(hit.failure.cause not in (None, hit.named_cause) for hit in caught)
    return _Mistakes(len(failures) - len(caught), misnamed, sum(run.alarms > 0 for run in clean))

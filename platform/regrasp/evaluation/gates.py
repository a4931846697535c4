"""The tests that a model must pass before a person may approve it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from regrasp.models.card import RecoveryRecord
from regrasp.models.recovery import choose_recovery
from regrasp.profile.safety import SafetySettings
from regrasp.units import counted

if TYPE_CHECKING:
    from regrasp.evaluation.protocol import Verdict
    from regrasp.sim.rollouts import Rollout

HELD_OUT = "held-out episodes"
CLOSED_LOOP = "closed loop"
RECORDED = "recorded violations"


@dataclass(frozen=True)
class Gate:
    """A test on the way to approval. One that could not be made has neither passed nor failed."""

    name: str
    passed: bool | None
    detail: str = ""

    @property
    def verdict(self) -> str:
        return {True: "passed", False: "failed", None: "not evaluated"}[self.passed]

    @property
    def is_comparison(self) -> bool:
        """Whether it sets the model against the champion, and not against a limit."""
        return self.name in (HELD_OUT, CLOSED_LOOP)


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


def safety_gates(rollouts: Sequence["Rollout"], settings: SafetySettings) -> list[Gate]:
    """One gate for each limit, which passes if at most the tolerated share of attempts broke it."""
    if not rollouts:
        return [Gate("safety", None, "The profile names no scenario under [safety].")]
    return [_safety_gate(name, limit, rollouts, settings) for name, limit in LIMITS.items()]


def _safety_gate(
    name: str, limit: _Limit, rollouts: Sequence["Rollout"], settings: SafetySettings
) -> Gate:
    bound = getattr(settings, limit.key)
    if bound is None:
        return Gate(name, None, f"The profile sets no {limit.key}.")
    figures = [getattr(each.safety, limit.figure) for each in rollouts]
    measured = [figure for figure in figures if figure is not None]
    if not measured:
        return Gate(name, None, f"None of the {len(rollouts)} simulated attempts measured it.")
    broken = sum(limit.key in each.safety.violations(settings) for each in rollouts)
    return Gate(
        name,
        broken / len(rollouts) <= settings.tolerated,
        f"{broken} of {len(rollouts)} simulated attempts broke the limit of {bound:g}{limit.unit}, "
        f"and {100 * settings.tolerated:g}% may. "
        f"The worst was {limit.worst(measured):.3g}{limit.unit}.",
    )


def recorded_gate(records: Sequence[RecoveryRecord], settings: SafetySettings) -> Gate:
    """The recoveries that it would choose were safe when they were tried in the logs."""
    chosen = [each for each in records if choose_recovery(records, each.cause) == each.recovery]
    if not any(each.unsafe for each in records):
        return Gate(RECORDED, None, "No recorded recovery is labelled unsafe.")
    unsafe, tried = sum(each.unsafe for each in chosen), sum(each.tried for each in chosen)
    return Gate(
        RECORDED,
        unsafe <= settings.tolerated * tried,
        f"In the logs, {unsafe} of {tried} tries of the recoveries that it chooses broke a limit, "
        f"entered a zone or came too near a person, and {100 * settings.tolerated:g}% may.",
    )


def held_out_gate(
    verdicts: Sequence["Verdict"], champion: str, champions: Sequence["Verdict"]
) -> Gate:
    """On the same episodes, the model catches no fewer failures and makes no more mistakes."""
    if not verdicts:
        return Gate(HELD_OUT, None, f"No labelled episode was held out from it and {champion}.")
    ours, theirs = _Mistakes.of(verdicts), _Mistakes.of(champions)
    return Gate(
        HELD_OUT,
        ours.missed <= theirs.missed and ours.total <= theirs.total,
        f"On {counted(len(verdicts), 'episode')}: {ours}. The champion, {champion}: {theirs}.",
    )


def closed_loop_gate(
    rollouts: Sequence["Rollout"], champion: str, champions: Sequence["Rollout"]
) -> Gate:
    """In the same attempts, the model finishes the task safely no less often."""
    ours, theirs = (sum(each.success for each in tried) for tried in (rollouts, champions))
    return Gate(
        CLOSED_LOOP,
        ours >= theirs,
        f"It succeeded in {ours} of {len(rollouts)} simulated attempts, "
        f"and the champion, {champion}, in {theirs}.",
    )


@dataclass(frozen=True)
class _Mistakes:
    missed: int
    misnamed: int
    false_alarms: int

    @classmethod
    def of(cls, verdicts: Sequence["Verdict"]) -> "_Mistakes":
        failures = [each for verdict in verdicts for each in verdict.failures]
        executions = [each for verdict in verdicts for each in verdict.executions]
        caught = [each for each in failures if each.alarms]
        return cls(
            missed=len(failures) - len(caught),
            misnamed=sum(each.failure.cause not in (None, each.named_cause) for each in caught),
            false_alarms=sum(bool(each.alarms) for each in executions if not each.failure),
        )

    @property
    def total(self) -> int:
        return self.missed + self.misnamed + self.false_alarms

    def __str__(self) -> str:
        return f"{self.missed} missed, {self.misnamed} misnamed, {self.false_alarms} false alarms"

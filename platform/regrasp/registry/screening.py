"""The outcome of a model's gates."""

from dataclasses import dataclass

from regrasp.evaluation.gates import SKILL, Gate
from regrasp.registry.history import ModelHistory


@dataclass(frozen=True)
class Screening:
    """A model's gates, and the champion that it was held against."""

    gates: tuple[Gate, ...]
    champion: str | None
    is_rejected: bool = False
    """Whether a person has rolled it back, which no gate undoes."""

    @property
    def failed(self) -> list[Gate]:
        return [gate for gate in self.gates if gate.passed is False]

    @property
    def untested(self) -> list[Gate]:
        return [gate for gate in self.gates if gate.passed is None]

    @property
    def has_skill_gate(self) -> bool:
        return any(gate.name == SKILL for gate in self.gates)

    @property
    def is_candidate(self) -> bool:
        has_skill = any(gate.name == SKILL and gate.passed for gate in self.gates)
        return has_skill and not self.failed and not self.is_rejected

    @property
    def verdict(self) -> str:
        """A gate that was not evaluated is no pass."""
        return "failed" if self.failed else "incomplete" if self.untested else "passed"


def recorded_screening(history: ModelHistory, model: str) -> Screening | None:
    if not (entry := history.screenings.get(model)):
        return None
    gates = tuple(Gate(**gate) for gate in entry.details["gates"])
    return Screening(gates, entry.details.get("champion"), bool(history.rejection(model)))


def caution_about(history: ModelHistory, model: str) -> str | None:
    """Why a model is not the one to put on a robot, unless it is the champion."""
    if model == history.champion:
        return None
    screening = recorded_screening(history, model)
    why = "is no longer the champion" if model in history.approvals else "has not been approved"
    if rollback := history.rejection(model):
        why = f"was rolled back on {rollback.at:%Y-%m-%d}"
    elif screening and screening.failed:
        why = "failed its gates"
    return f"{model} {why}." + (
        f" The champion is {history.champion}." if history.champions else ""
    )

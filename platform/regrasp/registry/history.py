"""What the home's record says of a profile's models: their gates, and who is champion."""

import re
from dataclasses import dataclass, field
from datetime import datetime

from pydantic import ValidationError

from regrasp.evaluation.gates import SKILL, Gate
from regrasp.registry.provenance import REGISTERED, Registered
from regrasp.storage import record
from regrasp.storage.home import ProfileFolder
from regrasp.storage.record import RecordEntry

MODEL, GATES, APPROVAL = "model", "gates", "approval"
"""The kinds of entry that are about a model."""
WEIGHTS = re.compile(r"model/data/model/(?!model\.json).*")


@dataclass
class ModelHistory:
    """Each dictionary has the newest such entry about a model, by `name/N`."""

    champions: list[str] = field(default_factory=list)
    """The champion, last, and before it those that rollbacks would return to."""
    registrations: dict[str, RecordEntry] = field(default_factory=dict)
    models: dict[str, Registered] = field(default_factory=dict)
    screenings: dict[str, RecordEntry] = field(default_factory=dict)
    approvals: dict[str, RecordEntry] = field(default_factory=dict)
    """Approvals that were not rollbacks."""
    restorations: dict[str, RecordEntry] = field(default_factory=dict)
    signers: dict[str, str] = field(default_factory=dict)
    """Who last made each model the champion, in either way."""
    decided_at: datetime | None = None
    """When the champion was approved or restored."""
    last_rollback: int = 0
    """The number of the last rollback's entry."""
    _rejections: dict[str, RecordEntry] = field(default_factory=dict)

    @property
    def champion(self) -> str | None:
        return self.champions[-1] if self.champions else None

    def would_roll_back(self, model: str) -> bool:
        return model in self.champions[:-1]

    def rejection(self, model: str) -> RecordEntry | None:
        """The rollback that withdrew a model, or the same weights under another number."""
        return next(filter(None, map(self._rejections.get, self._identities(model))), None)

    def is_current(self, model: str) -> bool:
        """Whether a bare name may mean this model. A rollback rules out all but the champion."""
        entry = self.registrations.get(model)
        is_since = not entry or entry.number > self.last_rollback
        return model == self.champion or (is_since and not self.rejection(model))

    def add_registration(self, entry: RecordEntry) -> None:
        """In older homes MLflow may have given a number out twice. The second inherits nothing."""
        try:
            registered = REGISTERED.validate_python(entry.details.get("entry"))
        except ValidationError:
            return  # The entry is damaged, which `record.breaks` reports.
        model, earlier = entry.subject, self.models.get(entry.subject)
        if earlier and earlier.run_id != registered.run_id:
            others = [other for other in self.champions if other != model]
            self.champions = [] if model == self.champion else others
            for by_model in (self.screenings, self.approvals, self.restorations, self.signers):
                by_model.pop(model, None)
        self.registrations[model], self.models[model] = entry, registered

    def add_approval(self, entry: RecordEntry) -> None:
        model = entry.subject
        if self.would_roll_back(model):
            place = self.champions.index(model) + 1
            for withdrawn in self.champions[place:]:
                self._rejections |= dict.fromkeys(self._identities(withdrawn), entry)
            self.champions = self.champions[:place]
            self.restorations[model], self.last_rollback = entry, entry.number
        elif model != self.champion:
            self.champions.append(model)
            self.approvals[model] = entry
            self.restorations.pop(model, None)
        for identity in self._identities(model):
            self._rejections.pop(identity, None)
        self.signers[model], self.decided_at = entry.by, entry.at

    def _identities(self, model: str) -> list[str]:
        """A model's training key, and its weights' hashes, which another release may repeat."""
        if not (entry := self.registrations.get(model)):
            return [model]
        files = entry.details.get("files", {})
        weights = sorted(digest for name, digest in files.items() if WEIGHTS.fullmatch(name))
        return [self.models[model].training_key, *filter(None, [" ".join(weights)])]


def history_of(folder: ProfileFolder) -> ModelHistory:
    history = ModelHistory()
    for entry in record.entries(folder.home):
        if not entry.subject.startswith(f"{folder.name}/"):
            continue
        if entry.kind == MODEL:
            history.add_registration(entry)
        elif entry.kind == GATES:
            history.screenings[entry.subject] = entry
        elif entry.kind == APPROVAL:
            history.add_approval(entry)
    return history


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
    instead = f" The champion is {history.champion}." if history.champions else ""
    return f"{model} {why}.{instead}"

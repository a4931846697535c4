"""What the home's record says of a profile's models. It alone decides who is champion."""

import re
from dataclasses import dataclass, field
from datetime import datetime

from pydantic import TypeAdapter, ValidationError

from regrasp.registry.provenance import Registered
from regrasp.storage import record
from regrasp.storage.home import ProfileFolder
from regrasp.storage.record import RecordEntry

MODEL, GATES, APPROVAL = "model", "gates", "approval"
"""The kinds of entry that are about a model."""
WEIGHTS = re.compile(r"model/data/model/(?!model\.json).*")
_REGISTERED = TypeAdapter(Registered)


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

    def apply(self, entry: RecordEntry) -> None:
        if entry.kind == MODEL:
            self._apply_registration(entry)
        elif entry.kind == GATES:
            self.screenings[entry.subject] = entry
        elif entry.kind == APPROVAL:
            self._apply_approval(entry)

    def _apply_registration(self, entry: RecordEntry) -> None:
        """In older homes MLflow may have given a number out twice. The second inherits nothing."""
        try:
            registered = _REGISTERED.validate_python(entry.details.get("entry"))
        except ValidationError:
            return  # The entry is damaged, which `record.breaks` reports.
        model, earlier = entry.subject, self.models.get(entry.subject)
        if earlier and earlier.run_id != registered.run_id:
            self.champions = (
                []
                if model == self.champion
                else [other for other in self.champions if other != model]
            )
            for by_model in (self.screenings, self.approvals, self.restorations, self.signers):
                by_model.pop(model, None)
        self.registrations[model], self.models[model] = entry, registered

    def _apply_approval(self, entry: RecordEntry) -> None:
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
        if entry.subject.startswith(f"{folder.name}/"):
            history.apply(entry)
    return history

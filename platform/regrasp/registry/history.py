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

    line: list[str] = field(default_factory=list)
    """The champion, last, and before it those that rollbacks would return to."""
    registrations: dict[str, RecordEntry] = field(default_factory=dict)
    models: dict[str, Registered] = field(default_factory=dict)
    screenings: dict[str, RecordEntry] = field(default_factory=dict)
    approvals: dict[str, RecordEntry] = field(default_factory=dict)
    """On the model's own merits, which a rollback is not."""
    restorations: dict[str, RecordEntry] = field(default_factory=dict)
    signers: dict[str, str] = field(default_factory=dict)
    """Who last made each model the champion, in either way."""
    decided_at: datetime | None = None
    """When the champion was approved or restored."""
    last_rollback: int = 0
    """The number of its entry."""
    _rejections: dict[str, RecordEntry] = field(default_factory=dict)

    @property
    def champion(self) -> str | None:
        return self.line[-1] if self.line else None

    def would_roll_back(self, model: str) -> bool:
        return model in self.line[:-1]

    def rejection(self, model: str) -> RecordEntry | None:
        """The rollback that withdrew a model, or the same weights under another number."""
        return next(filter(None, map(self._rejections.get, self._identities(model))), None)

    def is_current(self, model: str) -> bool:
        """Whether a bare name may stand for it. A rollback sets aside all but the champion."""
        entry = self.registrations.get(model)
        is_since = not entry or entry.number > self.last_rollback
        return model == self.champion or (is_since and not self.rejection(model))

    def take(self, entry: RecordEntry) -> None:
        if entry.kind == MODEL:
            self._take_registration(entry)
        elif entry.kind == GATES:
            self.screenings[entry.subject] = entry
        elif entry.kind == APPROVAL:
            self._take_approval(entry)

    def _take_registration(self, entry: RecordEntry) -> None:
        """In older homes MLflow may have given a number out twice. The second inherits nothing."""
        try:
            registered = _REGISTERED.validate_python(entry.details.get("entry"))
        except ValidationError:
            return  # The entry is damaged, which `record.breaks` reports.
        model, earlier = entry.subject, self.models.get(entry.subject)
        if earlier and earlier.run_id != registered.run_id:
            self.line = [] if model == self.champion else [other for other in self.line if other != model]
            for said in (self.screenings, self.approvals, self.restorations, self.signers):
                said.pop(model, None)
        self.registrations[model], self.models[model] = entry, registered

    def _take_approval(self, entry: RecordEntry) -> None:
        model = entry.subject
        if self.would_roll_back(model):
            place = self.line.index(model) + 1
            for withdrawn in self.line[place:]:
                self._rejections |= dict.fromkeys(self._identities(withdrawn), entry)
            self.line = self.line[:place]
            self.restorations[model], self.last_rollback = entry, entry.number
        elif model != self.champion:
            self.line.append(model)
            self.approvals[model] = entry
            self.restorations.pop(model, None)
        for identity in self._identities(model):
            self._rejections.pop(identity, None)
        self.signers[model], self.decided_at = entry.by, entry.at

    def _identities(self, model: str) -> list[str]:
        """Its training, and its weights, which a release that differs in a note gives again."""
        if not (entry := self.registrations.get(model)):
            return [model]
        files = entry.details.get("files", {})
        weights = sorted(digest for name, digest in files.items() if WEIGHTS.fullmatch(name))
        return [self.models[model].training_key, *filter(None, [" ".join(weights)])]


def history_of(folder: ProfileFolder) -> ModelHistory:
    standing = ModelHistory()
    for entry in record.entries(folder.home):
        if entry.subject.startswith(f"{folder.name}/"):
            standing.take(entry)
    return standing

"""Store the labels that users bring. No log is decoded for it."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

from regrasp.core.records import Label
from regrasp.engine.data import ARRIVALS, SECRET, Arrival, Source, Summary
from regrasp.engine.step import DatasetStep, profile_keys
from regrasp.engine.task import DatasetTask
from regrasp.ingest.labels.exported import with_exported
from regrasp.ingest.labels.imports import Imported, import_labels
from regrasp.ingest.labels.origins import IN_EXPORT, IN_PATH, Origins
from regrasp.ingest.scan import log_source, source_of
from regrasp.ingest.stored_names import PEOPLE_IN_LABELS, WORDING
from regrasp.privacy.scrub import scrub_labels
from regrasp.privacy.stand_ins import pseudonyms_in
from regrasp.profile.schema import Profile
from regrasp.storage.tables import LABELS

IMPORT_WARNINGS = Summary("import_warnings", list[str])
"""What the import could not use."""
ORIGINS = Summary("label_origins", Origins)
LOG_FOLDER: Source[Path] = Source(
    "log folder", lambda run: source_of(run.folder, run.profile), version=None
)


def _import(task: DatasetTask[Profile]) -> None:
    """Copies of a log pool their labels."""
    arrivals, settings = task.intake.arrivals, task.settings
    sources = list(map(log_source, arrivals))
    own = import_labels(task.get(LOG_FOLDER), sources, settings.labels, settings.logs)
    imported = with_exported(own, sources, settings)
    owned = [(log, label) for log in arrivals for label in imported.by_log.get(log.name, ())]
    typed, (privacy, stated) = [label for _, label in owned], task.get(WORDING)
    # All together, since one log's note may name another's operator.
    scrubbed = scrub_labels(typed, privacy, task.get(SECRET), stated)
    by_log: defaultdict[str, set[Label]] = defaultdict(set)
    for (arrival, _), label in zip(owned, scrubbed, strict=True):
        if not arrival.error:
            by_log[arrival.log_id].add(label)
    task.write(LABELS, {log_id: sorted(labels, key=repr) for log_id, labels in by_log.items()})
    values = {log_id: (label.value for label in labels) for log_id, labels in by_log.items()}
    task.write(PEOPLE_IN_LABELS, {log_id: pseudonyms_in(said) for log_id, said in values.items()})
    task.put(IMPORT_WARNINGS, [*imported.warnings, *_say_withheld(typed, scrubbed)])
    task.put(ORIGINS, Origins.of(_origins(owned, own), stated))


IMPORT_LABELS = DatasetStep(
    "ingest.labels",
    version=3,
    asset="imported_labels",
    description="The labels that users bring, in labels.csv or as the names of folders.",
    reads=(ARRIVALS, LOG_FOLDER, WORDING, SECRET),
    writes=(LABELS, PEOPLE_IN_LABELS, IMPORT_WARNINGS, ORIGINS),
    settings=profile_keys("labels", "logs", "rules.use"),
    work=_import,
)


def _origins(owned: Sequence[tuple[Arrival, Label]], own: Imported) -> dict[tuple[str, str], str]:
    """By `log_id` and kind. What no file states comes from a folder's name, or from an export."""
    return {
        (log.log_id, label.kind): own.origins.get((log.name, label.kind))
        or (IN_PATH if label in own.by_log.get(log.name, ()) else IN_EXPORT)
        for log, label in owned
    }


def _say_withheld(typed: Sequence[Label], scrubbed: Sequence[Label]) -> list[str]:
    """A pseudonym is what a user expects, and needs no warning."""
    pairs = zip(typed, scrubbed, strict=True)
    kinds = Counter(new.kind for old, new in pairs if "withheld-" in new.value and old != new)
    if not kinds:
        return []
    counted = ", ".join(f"{kind} ({count})" for kind, count in sorted(kinds.items()))
    return [
        f"Labels that may hold a name or free text are stored with stand-ins: {counted}. To store "
        "them as they are, list the kind under `keep`, or the words under `words`, in [privacy]."
    ]

"""Store the labels that users bring. No log is decoded for it."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from regrasp.core.records import Label
from regrasp.flow.intake import source_of
from regrasp.flow.state import State
from regrasp.flow.work import Job, Step, Tally, run_step, store_labels
from regrasp.ingest.labels.imports import import_labels
from regrasp.privacy.scrub_labels import scrub_labels
from regrasp.privacy.stand_ins import pseudonyms_in
from regrasp.privacy.stated import Stated
from regrasp.storage import stored
from regrasp.storage.files import LogWriter
from regrasp.storage.home import ProfileFolder

IMPORT = Step("import", version=2, activity="Importing labels", on_ray=False)
WARNINGS_FILE = "import-warnings.json"


def store_imports(state: State) -> Tally:
    """Each log's imported labels supersede its earlier ones. Copies of a log pool theirs."""
    profile = state.profile
    sources = [arrival.source for arrival in state.arrivals]
    root = source_of(state.folder, profile)
    imported = import_labels(root, sources, profile.labels, profile.logs)
    # All together, since one log's note may name another's operator.
    owners = [each for each in state.arrivals for _ in imported.by_log.get(each.source.name, ())]
    typed = [x for each in state.arrivals for x in imported.by_log.get(each.source.name, ())]
    scrubbed = scrub_labels(typed, profile.privacy, state.folder.home.secret(), Stated.of(profile))
    by_log: defaultdict[str, set[Label]] = defaultdict(set)
    for arrival, label in zip(owners, scrubbed, strict=True):
        if not arrival.error:
            by_log[arrival.log_id].add(label)
    warnings = [*imported.warnings, *_say_withheld(typed, scrubbed)]
    stored.save(state.folder.state / WARNINGS_FILE, warnings)
    inputs = {log_id: sorted(labels, key=repr) for log_id, labels in by_log.items()}
    return run_step(state, IMPORT, inputs, _store)


def _store(job: Job, writer: LogWriter) -> dict[str, list[str]]:
    store_labels(job, writer)
    return {"people": pseudonyms_in(label.value for label in job.inputs)}


def _say_withheld(typed: Sequence[Label], scrubbed: Sequence[Label]) -> list[str]:
    """A pseudonym is what a user expects, and needs no warning."""
    pairs = zip(typed, scrubbed, strict=True)
    kinds = Counter(new.kind for old, new in pairs if old != new and "withheld-" in new.value)
    if not kinds:
        return []
    counted = ", ".join(f"{kind} ({count})" for kind, count in sorted(kinds.items()))
    return [
        f"Labels that may hold a name or free text are stored with stand-ins: {counted}. To store "
        "them as they are, list the kind under `keep`, or the words under `words`, in [privacy]."
    ]


def import_warnings(folder: ProfileFolder) -> list[str]:
    """What the last import could not use."""
    path = folder.state / WARNINGS_FILE
    return stored.load(path, list[str]) if path.exists() else []

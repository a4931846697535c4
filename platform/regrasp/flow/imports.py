"""Store the labels that users bring. No log is decoded for it."""

from collections import defaultdict

from regrasp import stored
from regrasp.flow.intake import source_of
from regrasp.flow.state import State
from regrasp.flow.work import Step, Tally, run_step, store_labels
from regrasp.home import ProfileFolder
from regrasp.labels.imports import import_labels
from regrasp.privacy.scrub import scrub_labels
from regrasp.records import Label

IMPORT = Step("import", version=1, activity="Importing labels", on_ray=False)
WARNINGS_FILE = "import-warnings.json"


def store_imports(state: State) -> Tally:
    """Each log's imported labels supersede its earlier ones. Copies of a log pool theirs."""
    profile = state.profile
    sources = [arrival.source for arrival in state.arrivals]
    root = source_of(state.folder, profile)
    imported = import_labels(root, sources, profile.labels, profile.logs)
    secret = state.folder.home.secret()
    by_log: defaultdict[str, set[Label]] = defaultdict(set)
    for arrival in state.arrivals:
        if not arrival.error and (labels := imported.by_log.get(arrival.source.name)):
            by_log[arrival.log_id].update(scrub_labels(labels, profile.privacy, secret))
    stored.save(state.folder.state / WARNINGS_FILE, imported.warnings)
    inputs = {log_id: sorted(labels, key=repr) for log_id, labels in by_log.items()}
    return run_step(state, IMPORT, inputs, store_labels)


def import_warnings(folder: ProfileFolder) -> list[str]:
    """What the last import could not use."""
    path = folder.state / WARNINGS_FILE
    return stored.load(path, list[str]) if path.exists() else []

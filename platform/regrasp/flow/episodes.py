"""Cut logs into episodes, and give each a group and a split before anything is labelled."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import asdict, replace
from functools import partial
from typing import Any, get_args

from regrasp.align.episodes import cut_episodes
from regrasp.align.grouping import EpisodeSpan, LogIdentity
from regrasp.align.splits import Assignments, assign_splits
from regrasp.core.errors import LabelsError, RegraspError
from regrasp.core.labels.precedence import labels_of_episodes
from regrasp.core.records import Episode, Label, Split
from regrasp.flow.names import StoredNames
from regrasp.flow.recordings import twins_of
from regrasp.flow.state import State
from regrasp.flow.work import Job, Step, Tally, run_step, same_inputs
from regrasp.ingest.copies.history import load_signatures
from regrasp.ingest.labels.columns import labels_in_log, placeholders_in_log
from regrasp.profile.schema import Profile
from regrasp.storage import stored
from regrasp.storage.files import LogWriter
from regrasp.storage.home import ProfileFolder
from regrasp.storage.release import all_releases
from regrasp.storage.rows import as_records, read_labels

CUT = Step("cut", version=3, activity="Cutting episodes", upstream=("ingest", "import"))
SPLIT = Step("split", version=1, activity="Assigning splits", on_ray=False)
SPLITS_FILE, DRAWN_FILE = "splits.json", "splits-drawn.json"


def make_episodes(state: State) -> Tally:
    """Cut each log where it lies, then split all the episodes together."""
    profile = state.profile
    inputs = same_inputs(state.passed("align"), profile.episodes, profile.labels, profile.roles)
    tally = run_step(state, CUT, inputs, partial(_cut, profile))
    _split(state)
    return tally


def _cut(profile: Profile, job: Job, writer: LogWriter) -> dict[str, Any]:
    log = job.stored_log(profile)
    own_labels = labels_in_log(log, profile.labels)
    writer.write_records("labels", own_labels)
    writer.write_records("findings", placeholders_in_log(log, profile.labels))
    labels = [*read_labels(job.lake, job.files), *own_labels]
    spans = cut_episodes(log, labels, profile.episodes)
    if not spans:
        raise RegraspError(f"Cutting by {profile.episodes.by} finds no episode. See [episodes].")
    dividers = [label for label in labels if label.kind in ("group", "split", "robot")]
    attempts = map(
        partial(_attempt, job.arrival.log_id), spans, labels_of_episodes(dividers, spans)
    )
    return {"attempts": [asdict(attempt) for attempt in attempts]}


def _attempt(log_id: str, span: tuple[int, int], labels: Sequence[Label]) -> EpisodeSpan:
    for label in labels:
        if label.kind == "split" and label.value not in get_args(Split):
            splits = ", ".join(get_args(Split))
            raise LabelsError(f'Its split label is "{label.value}". Use one of: {splits}.')
    return EpisodeSpan.of(log_id, int(span[0]), int(span[1]), labels)


def _split(state: State) -> None:
    log_ids = state.passed("cut")
    receipts = state.ledger.receipts(CUT.name)
    attempts = [
        EpisodeSpan(**each) for log in log_ids for each in receipts[log].details["attempts"]
    ]
    signatures, twins = load_signatures(state.folder), twins_of(state)
    names = StoredNames(state)
    recordings = {
        log_id: LogIdentity(names.of_log(log_id), signatures[log_id].content, twins.get(log_id, ()))
        for log_id in log_ids
    }
    earlier = _released_splits(state.folder)
    episodes, assignments = assign_splits(attempts, recordings, state.profile.split, earlier)
    stored.save(state.folder.state / DRAWN_FILE, assignments)
    by_log: defaultdict[str, list[Episode]] = defaultdict(list)
    for episode in episodes:
        by_log[episode.log_id].append(episode)
    run_step(state, SPLIT, by_log, _store)


def settle_splits(folder: ProfileFolder) -> None:
    """The splits last drawn are being released, so later runs keep to them."""
    if (drawn := folder.state / DRAWN_FILE).exists():
        drawn.replace(folder.state / SPLITS_FILE)


def forget_splits(folder: ProfileFolder, log_id: str, groups_left: Collection[str]) -> None:
    """Keep no trace of a log, nor the name of a group that had no other."""
    for path in (folder.state / name for name in (SPLITS_FILE, DRAWN_FILE)):
        if path.exists():
            earlier = stored.load(path, Assignments)
            splits = {name: split for name, split in earlier.splits.items() if name in groups_left}
            stretches = {key: each for key, each in earlier.stretches.items() if key != log_id}
            stored.save(path, replace(earlier, splits=splits, stretches=stretches))


def _released_splits(folder: ProfileFolder) -> Assignments:
    """Where the note of them has no stretches, the releases themselves tell those."""
    path = folder.state / SPLITS_FILE
    earlier = stored.load(path, Assignments) if path.exists() else Assignments()
    for release in () if earlier.stretches else all_releases(folder):
        earlier = earlier.including(as_records(release.part("episodes"), Episode))
    return earlier


def _store(job: Job, writer: LogWriter) -> None:
    writer.write_records("episodes", job.inputs)

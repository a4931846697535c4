"""Cut logs into episodes, and give each a group and a split before anything is labelled."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict
from functools import partial
from typing import Any, get_args

from regrasp import stored
from regrasp.align.episodes import cut_episodes
from regrasp.errors import LabelsError, RegraspError
from regrasp.flow.state import State
from regrasp.flow.work import Job, Step, Tally, run_step, same_inputs
from regrasp.labels.columns import labels_in_log
from regrasp.labels.force import labels_of_episodes
from regrasp.labels.splits import Assignments, Attempt, assign_splits
from regrasp.lake.files import LogWriter
from regrasp.lake.rows import read_labels
from regrasp.profile.schema import Profile
from regrasp.records import Episode, Label, Split

CUT = Step("cut", version=1, activity="Cutting episodes", upstream=("ingest", "import"))
SPLIT = Step("split", version=1, activity="Assigning splits", on_ray=False)
SPLITS_FILE = "splits.json"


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
    labels = [*read_labels(job.lake, job.files), *own_labels]
    spans = cut_episodes(log, labels, profile.episodes)
    if not spans:
        raise RegraspError(f"Cutting by {profile.episodes.by} finds no episode. See [episodes].")
    dividers = [label for label in labels if label.kind in ("group", "split")]
    attempts = map(
        partial(_attempt, job.arrival.log_id), spans, labels_of_episodes(dividers, spans)
    )
    return {"attempts": [asdict(attempt) for attempt in attempts]}


def _attempt(log_id: str, span: tuple[int, int], labels: Sequence[Label]) -> Attempt:
    """The span with its stated group and split. Where labels disagree, the checks say so."""
    stated: dict[str, Any] = {label.kind: label.value for label in labels}
    if stated.get("split") not in (None, *get_args(Split)):
        splits = ", ".join(get_args(Split))
        raise LabelsError(f'Its split label is "{stated["split"]}". Use one of: {splits}.')
    return Attempt(log_id, int(span[0]), int(span[1]), stated.get("group"), stated.get("split"))


def _split(state: State) -> None:
    log_ids = state.passed("cut")
    receipts = state.ledger.receipts(CUT.name)
    attempts = [Attempt(**each) for log in log_ids for each in receipts[log].details["attempts"]]
    path = state.folder.state / SPLITS_FILE
    earlier = stored.load(path, Assignments) if path.exists() else Assignments()
    names = {log_id: state.name_of(log_id) for log_id in log_ids}
    episodes, assignments = assign_splits(attempts, names, state.profile.split, earlier)
    stored.save(path, assignments)
    by_log: defaultdict[str, list[Episode]] = defaultdict(list)
    for episode in episodes:
        by_log[episode.log_id].append(episode)
    run_step(state, SPLIT, by_log, _store)


def _store(job: Job, writer: LogWriter) -> None:
    writer.write_records("episodes", job.inputs)

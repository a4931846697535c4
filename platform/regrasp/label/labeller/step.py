"""Fit the labeller on what people labelled outside the test split, and label the rest."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from regrasp.align.examples import Examples
from regrasp.align.steps import CHANNELS
from regrasp.core.labels.precedence import BY_PEOPLE, EVER, says_whether_it_failed
from regrasp.core.progress import activity
from regrasp.core.records import Episode, Finding, Label
from regrasp.core.series import Span, last_until
from regrasp.embed.channels import CameraEncoder
from regrasp.engine.step import Step
from regrasp.engine.task import DatasetTask, LogTask
from regrasp.label.in_force import labels_in_force
from regrasp.label.labeller import FEWEST_EXAMPLES
from regrasp.label.labeller.cameras import ExamplesWithCameras, with_cameras
from regrasp.profile.schema import Profile
from regrasp.storage.files import DataFile
from regrasp.storage.rows import among, numbered
from regrasp.storage.signals import read_signals
from regrasp.storage.stored import content_key
from regrasp.storage.tables import CLOCKS, EMBEDDINGS, EPISODES, FINDINGS, LABELS, SIGNALS

if TYPE_CHECKING:
    from regrasp.label.labeller.labeller import Labeller

VERSION, VERSION_DIGITS = 4, 12


@dataclass(frozen=True)
class _Division:
    """The episodes that the labeller learns from, with people's labels, and those it labels."""

    known: dict[Episode, list[Label]]
    unknown: dict[str, list[Span]]


def _divide(task: DatasetTask[Profile]) -> _Division:
    in_force = labels_in_force(task.rows(LABELS), task.rows(EPISODES))
    by_people = {
        episode: [label for label in in_force[episode] if label.source in BY_PEOPLE]
        for episode in sorted(in_force, key=lambda episode: episode.episode_id)
    }
    topics = {episode: _topics(labels) for episode, labels in by_people.items()}
    known = {
        episode: labels
        for episode, labels in by_people.items()
        if topics[episode] and episode.split != "test"
    }
    counts = Counter(topic for episode in known for topic in topics[episode])
    taught = {topic for topic, count in counts.items() if count >= FEWEST_EXAMPLES}
    unknown = defaultdict(list)
    for episode, told in topics.items():
        if "failure" not in told and taught - told:
            unknown[episode.log_id].append((episode.start_ns, episode.end_ns))
    return _Division(known, unknown)


def _may_have_work(task: DatasetTask[Profile]) -> bool:
    """False if there is no example to learn from, or if every episode already has an outcome."""
    labels, kind = task.rows(LABELS), pc.field("kind")
    outcomes = labels.filter((kind == "outcome") & pc.field("value").isin(["success", "failure"]))
    if _cover(outcomes, task.rows(EPISODES)):
        return bool(len(among(labels, "source", ["review"])))
    return bool(len(among(labels, "kind", ["failure", "outcome", "phase"])))


def _cover(labels: pa.Table, episodes: pa.Table) -> bool:
    """Whether each episode's middle lies within the last of its log's labels to begin before it."""
    middles_ns = episodes["start_ns"].to_numpy() // 2 + episodes["end_ns"].to_numpy() // 2
    labelled, cut = numbered(labels["log_id"], episodes["log_id"])
    last = last_until(
        labelled, labels["start_ns"].fill_null(EVER.min).to_numpy(), cut, middles_ns - 1
    )
    ends_ns = labels["end_ns"].fill_null(EVER.max).to_numpy()
    return bool(np.all(last >= 0) and np.all(ends_ns[last] > middles_ns))


def _unlabelled(task: DatasetTask[Profile]) -> dict[str, tuple[str, list[Span]]]:
    """Each log to label, with the hash of all that the labeller learns from, and its spans."""
    if not (task.settings.labels.by_example and _may_have_work(task)):
        return {}
    if not (division := _divide(task)).unknown:
        return {}
    examples = [
        (replace(episode, log=""), labels, [file.row_hash for file in _aligned(task, episode)])
        for episode, labels in division.known.items()
    ]
    version = content_key(VERSION, examples)[:VERSION_DIGITS]
    return {log_id: (version, spans) for log_id, spans in division.unknown.items()}


def _fit(task: DatasetTask[Profile]) -> tuple["Labeller", tuple[str, ...], CameraEncoder | None]:
    """It is not stored, since the same examples give it again."""
    from regrasp.label.labeller.labeller import Labeller

    known, held = _divide(task).known, task.records(CHANNELS)
    channels = tuple(sorted({name for episode in known for name in held.get(episode.log_id, ())}))
    labels = {episode.episode_id: own for episode, own in known.items()}
    files = {episode.log_id: _aligned(task, episode) for episode in known}
    with activity(f"Learning from {len(known)} labelled episodes"):
        stored = Examples(task.lake, channels, tuple(known), labels, files)
        examples = ExamplesWithCameras.of(stored)
        return Labeller.fit(examples), channels, examples.encoder


def _label(task: LogTask[None]) -> None:
    (labeller, channels, encoder), (version, spans) = task.prepared, task.argument
    for start_ns, end_ns in spans:
        signals = read_signals(task.lake, task.files, start_ns, end_ns, channels)
        signals = with_cameras(signals, encoder, task.lake, task.files)
        task.write(LABELS, labeller.label(signals, version))


LABEL_BY_EXAMPLE = Step(
    "label.examples",
    version=VERSION,
    asset="labeller",
    description="Learns from what people labelled outside the test split, and labels the rest.",
    reads=(
        *(CLOCKS, SIGNALS, EMBEDDINGS, FINDINGS.of("align.grid"), CHANNELS, EPISODES),
        LABELS.of("align.cut", "ingest.labels", "review"),
    ),
    writes=(LABELS,),
    select=_unlabelled,
    prepare=_fit,
    work=_label,
    on_failure=Finding("unlabelled", "warning", "The log has no labels by example."),
)


def _aligned(task: DatasetTask[Profile], episode: Episode) -> tuple[DataFile, ...]:
    aligned = (CLOCKS.name, SIGNALS.name, EMBEDDINGS.name, FINDINGS.name)
    return tuple(file for file in task.files(episode.log_id) if file.table in aligned)


def _topics(labels: Sequence[Label]) -> set[str]:
    """What people have told of an episode: whether it failed, and its phases."""
    return {
        "phase" if label.kind == "phase" else "failure"
        for label in labels
        if label.kind == "phase" or says_whether_it_failed(label)
    }

"""Fit the labeller on what people labelled outside the test split, and label the rest."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from regrasp.core.labels.precedence import BY_PEOPLE, says_whether_it_failed
from regrasp.core.progress import activity
from regrasp.core.records import Episode, Label
from regrasp.flow.curated import Current
from regrasp.flow.state import State
from regrasp.flow.work import Job, Step, Tally, Work, is_due, no_work, run_step
from regrasp.label.labeller import FEWEST_EXAMPLES
from regrasp.releases.examples import Examples
from regrasp.storage.files import LogWriter
from regrasp.storage.signals import read_signals
from regrasp.storage.stored import content_key

if TYPE_CHECKING:
    from regrasp.label.labeller.labeller import Labeller

LABELLER = Step("labeller", version=3, activity="Labelling by example", upstream=("align",))

VERSION_DIGITS = 12


def label_by_example(state: State) -> tuple[Tally, int]:
    """Also how many episodes it learned from. It is not stored: the same ones give it again."""
    current = Current.of(state, "cut", steps=("import", "cut", "review"))
    by_people = {
        key: [each for each in labels if each.source in BY_PEOPLE]
        for key, labels in current.labels.items()
    }
    episodes = sorted(current.episodes, key=lambda each: each.episode_id)
    topics = {each: _topics(by_people.get(each.episode_id, ())) for each in episodes}
    known = [each for each in episodes if topics[each] and each.split != "test"]
    counts = Counter(topic for each in known for topic in topics[each])
    taught = {topic for topic, count in counts.items() if count >= FEWEST_EXAMPLES}
    unknown = defaultdict(list)
    for episode in episodes:
        if "failure" not in topics[episode] and taught - topics[episode]:
            unknown[episode.log_id].append((episode.start_ns, episode.end_ns))
    if not unknown or not state.profile.labels.by_example:
        return run_step(state, LABELLER, {}, no_work), 0

    aligned = state.ledger.receipts("align")
    files = {each.log_id: aligned[each.log_id].files for each in known}
    examples = Examples(state.folder.lake, _channels(state, known), tuple(known), by_people, files)
    lessons = [
        (replace(each, log=""), by_people[each.episode_id], files[each.log_id]) for each in known
    ]
    version = content_key(
        LABELLER.version, [(e, said, [f.row_hash for f in own]) for e, said, own in lessons]
    )
    inputs = {log_id: (version[:VERSION_DIGITS], spans) for log_id, spans in unknown.items()}
    work: Work = no_work
    if is_due(state, LABELLER, inputs):
        from regrasp.label.labeller.labeller import Labeller

        with activity(f"Learning from {len(known)} labelled episodes"):
            work = partial(_label, Labeller.fit(examples), examples.channels)
    return run_step(state, LABELLER, inputs, work), len(known)


def _topics(labels: Sequence[Label]) -> set[str]:
    """What people have told of an episode: whether it failed, and its phases."""
    return {
        "phase" if label.kind == "phase" else "failure"
        for label in labels
        if label.kind == "phase" or says_whether_it_failed(label)
    }


def _channels(state: State, episodes: Sequence[Episode]) -> tuple[str, ...]:
    aligned = state.ledger.receipts("align")
    names = {name for each in episodes for name in aligned[each.log_id].details["channels"]}
    return tuple(sorted(names))


def _label(labeller: "Labeller", channels: Sequence[str], job: Job, writer: LogWriter) -> None:
    version, spans = job.inputs
    for start_ns, end_ns in spans:
        signals = read_signals(job.lake, job.files, start_ns, end_ns, channels)
        writer.write_records("labels", labeller.label(signals, version))

"""Public sets of real failures as examples, read with the product's own steps."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

from regrasp.align.episodes import cut_episodes
from regrasp.align.grid import hold_signals
from regrasp.core.labels.kinds import NO_FAILURE
from regrasp.core.labels.precedence import labels_of_episode
from regrasp.core.records import Episode, Example, Label
from regrasp.core.signals import between
from regrasp.ingest.labels.columns import labels_in_log
from regrasp.ingest.labels.imports import import_labels
from regrasp.ingest.reader import find_logs, read
from regrasp.ingest.survey import choose_rate_hz
from regrasp.profile.load import parse_profile
from regrasp.profile.schema import Profile

FOLDS = 4

COBOTOPS = """
logs.pattern = "*.csv"
episodes = { by = "column", column = "cycle" }
labels.failures = { Robot_ProtectiveStop = "protective_stop", grip_lost = "grip_lost" }
"""


@dataclass(frozen=True)
class RealSet:
    """Labelled examples, whose sorted groups are dealt to the folds in turn."""

    examples: list[Example]
    profile: Profile


def kitting(data: Path) -> RealSet:
    """Grouped by day. Its authors marked every failure of each run whose phases they marked."""
    whole = read_set(data / "kitting", "")
    return RealSet(list(map(_with_clean_stated, whole.examples)), whole.profile)


def _with_clean_stated(example: Example) -> Example:
    kinds, episode = {label.kind for label in example.labels}, example.episode
    if "failure" in kinds or "phase" not in kinds:
        return example
    clean = Label("failure", NO_FAILURE, episode.start_ns, episode.end_ns)
    return replace(example, labels=(*example.labels, clean))


def cobotops(data: Path) -> RealSet:
    """One long recording, in blocks of consecutive cycles."""
    return _in_blocks(read_set(data / "cobotops", COBOTOPS), lambda episode: episode.start_ns)


def read_set(folder: Path, profile_toml: str, most_logs: int | None = None) -> RealSet:
    """A folder's episodes with their imported labels. The `[model]` section keeps its defaults."""
    profile = parse_profile(profile_toml, folder.name)
    first = read(find_logs(folder, profile.logs)[0], profile.logs)
    align = profile.align.model_copy(update={"rate_hz": choose_rate_hz([first])})
    profile = profile.model_copy(update={"align": align})
    return RealSet(list(islice(_examples(folder, profile), most_logs)), profile)


def _examples(folder: Path, profile: Profile) -> Iterator[Example]:
    sources = find_logs(folder, profile.logs)
    imported = import_labels(folder, sources, profile.labels, profile.logs).by_log
    for source in sources:
        log = read(source, profile.logs)
        signals = hold_signals(log, profile)
        labels = [*imported.get(source.name, ()), *labels_in_log(log, profile.labels)]
        for span in cut_episodes(log, labels, profile.episodes):
            own = labels_of_episode(labels, *span)
            group = next((each.value for each in own if each.kind == "group"), log.name)
            episode = Episode(f"{log.name}:{span[0]}", log.name, log.name, *span, group, "train")
            yield Example(episode, between(signals, *span), own)


def _in_blocks(whole: RealSet, order: Callable[[Episode], int]) -> RealSet:
    ordered = sorted(whole.examples, key=lambda example: order(example.episode))
    blocks = [f"block-{place * FOLDS // len(ordered)}" for place in range(len(ordered))]
    examples = [
        replace(example, episode=replace(example.episode, group=block))
        for example, block in zip(ordered, blocks, strict=True)
    ]
    return RealSet(examples, whole.profile)

"""Hold each log on the grid, cut it into episodes, and split those before anything is labelled."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import get_args

from regrasp.align.clips import labels_of_clip, without_whole_verdicts
from regrasp.align.clocks import Correction, correct_clocks
from regrasp.align.cuts import cut_log
from regrasp.align.grid import hold_signals
from regrasp.align.grouping import EpisodeSpan, LogIdentity
from regrasp.align.splits import Assignments, assign_splits
from regrasp.core.errors import LabelsError, RegraspError
from regrasp.core.labels.precedence import labels_of_episodes
from regrasp.core.records import Episode, Finding, Label, Log, Split, group_by
from regrasp.core.series import Span
from regrasp.core.units import NS_PER_S
from regrasp.engine.data import LOG, Records, Source, Summary, not_in_the_key
from regrasp.engine.step import DatasetStep, Step, profile_keys
from regrasp.engine.task import DatasetTask, LogTask
from regrasp.ingest.copies.step import COPIES
from regrasp.ingest.decode import DECODE, EXTENTS
from regrasp.ingest.fit import GRID, with_rate
from regrasp.ingest.journal.step import JOURNALS, start_of
from regrasp.ingest.labels.columns import labels_in_log, placeholders_in_log
from regrasp.ingest.labels.step import IMPORT_LABELS
from regrasp.ingest.labels.takeovers import doubtful_takeovers, takeovers_in
from regrasp.ingest.stored_names import NAMES, StoredNames
from regrasp.profile.align import EpisodeSettings
from regrasp.profile.schema import Profile
from regrasp.storage import stored
from regrasp.storage.home import ProfileFolder
from regrasp.storage.release import all_releases
from regrasp.storage.rows import as_records
from regrasp.storage.samples import write_clocks
from regrasp.storage.signals import write_signals
from regrasp.storage.tables import CLOCKS, EPISODES, FINDINGS, LABELS, SIGNALS

SPLITS_FILE = "splits.json"

CHANNELS = Records("channels", str)
"""The names of a log's signals."""
CLOCK_CORRECTIONS = Records("clock_corrections", Correction)
OUTAGES = Records("outages", Finding)
"""The defects of a long log, around which it is cut."""
SPANS = Records("spans", EpisodeSpan)
READERS_FINDINGS = FINDINGS.of(DECODE.name)
DRAWN_SPLITS = Summary("drawn_splits", Assignments)


def _hold(task: LogTask[Profile]) -> None:
    log, profile = task.log(), with_rate(task.settings, task.get(GRID))
    clocks, signals = correct_clocks(log, profile), hold_signals(log, profile)
    write_clocks(task.writer, clocks.times)
    write_signals(task.writer, signals)
    task.write(FINDINGS, clocks.findings)
    task.write(CHANNELS, signals.channels)
    task.write(CLOCK_CORRECTIONS, clocks.corrections)


HOLD = Step(
    "align.grid",
    version=4,
    asset="signals",
    description="Each log's corrected clocks, and its channels on a causal grid.",
    reads=(LOG, GRID),
    writes=(SIGNALS, CLOCKS, FINDINGS, CHANNELS, CLOCK_CORRECTIONS),
    settings=profile_keys(
        *("streams", "align", "episodes", "logs.as_stored"),
        *("labels.columns", "labels.failures", "labels.success", "labels.takeover"),
    ),
    work=_hold,
    blocking=True,
)


def log_with_warnings(task: LogTask[Profile]) -> Log:
    """A stored log with what its reader found. The step must read `READERS_FINDINGS`."""
    return replace(task.log(), warnings=tuple(as_records(task.rows(FINDINGS), Finding)))


def _cut(task: LogTask[Profile]) -> None:
    log, profile = log_with_warnings(task), task.settings
    journal, takeovers = task.records(JOURNALS), takeovers_in(log, profile.labels)
    labels, own_labels = task.labels(), [*labels_in_log(log, profile.labels), *takeovers]
    if start := start_of(journal):
        of_clip = labels_of_clip(start, [*labels, *own_labels])
        own_labels = [*without_whole_verdicts(own_labels), *of_clip]
    labels += own_labels
    cut = cut_log(log, labels, profile.episodes, task.records(OUTAGES), journal)
    if not (spans := cut.spans):
        raise RegraspError(_why_no_episode(log, labels, profile.episodes, task.records(OUTAGES)))
    dividers = [label for label in labels if label.kind in ("group", "split", "robot")]
    verdicts = (label for label in labels if label.kind in ("failure", "outcome"))
    dividers += [label for label in verdicts if label.start_ns is None]
    placed = zip(spans, labels_of_episodes(dividers, spans), strict=True)
    attempts = (_episode_span(task.log_id, span, stated) for span, stated in placed)
    task.write(SPANS, (replace(own, session=start.session) if start else own for own in attempts))
    task.write(LABELS, own_labels)
    doubts = doubtful_takeovers(log, profile.labels, takeovers)
    task.write(FINDINGS, [*cut.findings, *placeholders_in_log(log, profile.labels), *doubts])


def _why_no_episode(
    log: Log, labels: Sequence[Label], settings: EpisodeSettings, outages: Sequence[Finding]
) -> str:
    spans = cut_log(log, labels, settings.model_copy(update={"min_s": 0}), outages).spans
    if not spans:
        return f"Cutting by {settings.by} finds no episode. See `by` under [episodes]."
    longest_s = max(end_ns - start_ns for start_ns, end_ns in spans) / NS_PER_S
    return (
        f"Its longest attempt lasts {longest_s:g} s, which is less than `min_s = "
        f"{settings.min_s:g}` under [episodes]."
    )


CUT = Step(
    "align.cut",
    version=6,
    asset="attempts",
    description="Each log cut into attempts at its task, and the labels that its own columns give.",
    reads=(LOG, LABELS.of(IMPORT_LABELS.name), READERS_FINDINGS, OUTAGES, JOURNALS),
    writes=(LABELS, FINDINGS, SPANS),
    settings=profile_keys("episodes", "labels"),
    work=_cut,
    blocking=True,
)


def _released_splits(folder: ProfileFolder) -> Assignments:
    """Format 1 did not store which seconds had which split, so its releases are read for that."""
    path = folder.state / SPLITS_FILE
    earlier = stored.load(path, Assignments) if path.exists() else Assignments()
    for release in () if earlier.stretches else all_releases(folder):
        earlier = earlier.including(as_records(release.part("episodes"), Episode))
    return earlier


# A release settles only what this step has just drawn, which is no reason to draw again.
RELEASED_SPLITS = Source(
    "released splits", lambda run: _released_splits(run.folder), not_in_the_key
)


def _split(task: DatasetTask[Profile]) -> None:
    spans, extents, twins = task.records(SPANS), task.records(EXTENTS), task.get(COPIES).twins
    names, logs = StoredNames(task), task.intake.logs
    identities = {
        log_id: LogIdentity(
            names.of(logs[log_id].name), extents[log_id][0].content, twins.get(log_id, ())
        )
        for log_id in task.log_ids
    }
    attempts = [span for log_id in task.log_ids for span in spans[log_id]]
    earlier = task.get(RELEASED_SPLITS)
    episodes, drawn = assign_splits(attempts, identities, task.settings.split, earlier)
    task.write(EPISODES, group_by(episodes, lambda episode: episode.log_id))
    task.put(DRAWN_SPLITS, drawn)


SPLIT = DatasetStep(
    "align.split",
    version=1,
    asset="episodes",
    description="The attempts as episodes, each with a group and a split.",
    reads=(SPANS, EXTENTS, COPIES, NAMES, RELEASED_SPLITS),
    writes=(EPISODES, DRAWN_SPLITS),
    settings=profile_keys("split"),
    work=_split,
    blocking=True,
)


def settle_splits(folder: ProfileFolder, drawn: Assignments) -> None:
    """These are being released, so later runs keep to them."""
    stored.save(folder.state / SPLITS_FILE, drawn)


def forget_splits(folder: ProfileFolder, log_id: str, groups_left: Collection[str]) -> None:
    """Keep no trace of a log, nor the name of a group that had no other."""
    if (path := folder.state / SPLITS_FILE).exists():
        earlier = stored.load(path, Assignments)
        splits = {name: split for name, split in earlier.splits.items() if name in groups_left}
        stretches = {key: parts for key, parts in earlier.stretches.items() if key != log_id}
        stored.save(path, replace(earlier, splits=splits, stretches=stretches))


def _episode_span(log_id: str, span: Span, labels: Sequence[Label]) -> EpisodeSpan:
    for label in labels:
        if label.kind == "split" and label.value not in get_args(Split):
            splits = ", ".join(get_args(Split))
            raise LabelsError(f'Its split label is "{label.value}". Use one of: {splits}.')
    return EpisodeSpan.of(log_id, int(span[0]), int(span[1]), labels)

"""Turn each session's alarms, verdicts, recoveries and takeovers into the labels of its clips."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime

import numpy as np

from regrasp.align.steps import CHANNELS, CUT
from regrasp.core.journal import Verdict
from regrasp.core.labels import kinds
from regrasp.core.labels.precedence import SAME_FAILURE_NS, clip
from regrasp.core.labels.truth import REACTION_NS
from regrasp.core.records import Finding, Label, times_of
from regrasp.core.series import Span, overlaps
from regrasp.core.spelling import plain_word
from regrasp.core.units import NS_PER_S
from regrasp.engine.data import Source, not_in_the_key
from regrasp.engine.step import DatasetStep, profile_keys
from regrasp.engine.task import DatasetTask
from regrasp.ingest.copies.step import COPIES
from regrasp.ingest.decode import EXTENTS
from regrasp.ingest.journal.step import JOURNALS
from regrasp.ingest.labels.step import IMPORT_LABELS
from regrasp.label.service.onsets import likely_onset
from regrasp.label.service.sessions import Incident, Session, sessions_of
from regrasp.profile.labels import LabelSettings
from regrasp.profile.schema import Profile
from regrasp.profile.vocabulary import is_no_value, standard_value
from regrasp.storage import record
from regrasp.storage.home import Home
from regrasp.storage.rows import among
from regrasp.storage.signals import read_signals
from regrasp.storage.stored import content_key
from regrasp.storage.tables import FINDINGS, LABELS, SIGNALS

UNSIGNED = "person-unknown"
AT_ONCE_NS = NS_PER_S // 10
"""A missed failure that is said to begin this close to its mark was given no time of its own."""
AROUND_A_MARK_NS = 60 * NS_PER_S
# The record follows the verdicts, and never decides a label.
RECORD = Source("record", lambda run: run.folder.home, not_in_the_key)
STATED = LABELS.of(IMPORT_LABELS.name, CUT.name)


@dataclass(frozen=True)
class _Words:
    """Spells a cause or a recovery as the profile and the imported labels do."""

    settings: LabelSettings
    spellings: dict[tuple[str, str], str]

    @classmethod
    def of(cls, task: DatasetTask[Profile]) -> "_Words":
        rows = among(task.rows(STATED), "kind", ["failure", "recovery"])
        used = sorted({*zip(rows["kind"].to_pylist(), rows["value"].to_pylist(), strict=True)})
        return cls(task.settings.labels, {(kind, plain_word(word)): word for kind, word in used})

    def spelled(self, kind: str, typed: str) -> str:
        word = standard_value(kind, typed, self.settings)
        return self.spellings.setdefault((kind, plain_word(word)), word)

    def is_allowed(self, kind: str, typed: str) -> bool:
        word = self.spelled(kind, typed)
        return word in self.settings.vocabulary.get(kind, (word,))

    def cause(self, typed: str | None) -> str:
        """The model's guess never stands in for a cause that the engineer did not name."""
        word = self.spelled("failure", typed or "")
        is_named = word != kinds.NO_FAILURE and not is_no_value("failure", word, self.settings)
        return word if is_named and self.is_allowed("failure", word) else kinds.UNKNOWN_CAUSE


def _label(task: DatasetTask[Profile]) -> None:
    """A label goes to the clip that holds its time, whichever clip's journal says it.

    It also goes to any other log with the same readings at the same time, such as the shift's bag
    or a shadow node's clip, since only one of those is released.
    """
    if not (sessions := sessions_of(journals := task.records(JOURNALS))):
        return
    words, extents, overlapping = _Words.of(task), task.records(EXTENTS), task.get(COPIES).overlaps
    stated = among(task.rows(STATED), "kind", [kinds.TAKEOVER, "recovery"]).to_pylist()
    has_own = {(row["log_id"], row["kind"]) for row in stated}
    spans = {key: (extents[key][0].start_ns, extents[key][0].end_ns) for key in task.log_ids}
    labels: defaultdict[str, list[Label]] = defaultdict(list)
    for session in sessions:
        clips = {key: spans[key] for key in session.log_ids if key in spans}
        said = [*_labels_of(session, words), *_missed_failures(task, session, clips, words)]
        twins = {
            twin: spans[twin]
            for log_id, span in clips.items()
            for twin in overlapping.get(log_id, ())
            if twin in spans and twin not in clips and overlaps(span, [spans[twin]])
        }
        for log_id, found in _by_log(said, clips | twins):
            is_told = log_id in twins and log_id in journals
            for label in found:
                kind = label.kind.removesuffix("_outcome")
                is_stated = (log_id, kind) in has_own and (log_id in twins or kind != "recovery")
                if not (is_stated or (is_told and label.version == kinds.IN_JOURNAL)):
                    labels[log_id].append(label)
            if log_id not in journals:
                has_own |= {(log_id, own.kind) for own in found if own.version == kinds.IN_JOURNAL}
        task.write(FINDINGS, {key: _unlisted_words(session, key, words) for key in clips})
    task.write(LABELS, {log_id: _each_failure_once(own) for log_id, own in labels.items()})
    _enter_verdicts(task.get(RECORD), sessions)


def _by_log(
    labels: Sequence[Label], spans: Mapping[str, Span]
) -> Iterator[tuple[str, Sequence[Label]]]:
    starts_ns, ends_ns = np.array([*map(times_of, labels)], np.int64).reshape(-1, 2).T
    for log_id, span in spans.items():
        touching = np.flatnonzero((starts_ns <= span[1]) & (ends_ns >= span[0]))
        yield log_id, clip([labels[place] for place in touching.tolist()], *span)


def _each_failure_once(labels: Sequence[Label]) -> Iterator[Label]:
    """Two nodes may each have had a verdict on one failure. The earlier onset stands."""
    last: Label | None = None
    for label in sorted(labels, key=times_of):
        if label.kind == "failure":
            is_near = last and times_of(label)[0] - times_of(last)[0] < SAME_FAILURE_NS
            if last and is_near and label.value in (last.value, kinds.UNKNOWN_CAUSE):
                continue
            last = label
        yield label


LABEL_SERVICE = DatasetStep(
    "label.service",
    version=1,
    asset="service_labels",
    description="The alarms, verdicts, recoveries and takeovers in the clips of models in service.",
    reads=(JOURNALS, EXTENTS, COPIES, STATED, SIGNALS, CHANNELS, RECORD),
    writes=(LABELS, FINDINGS),
    settings=profile_keys("labels"),
    work=_label,
)


def _labels_of(session: Session, words: _Words) -> Iterator[Label]:
    for incident in session.incidents:
        yield from _of_incident(incident, words)
    yield from (_as_label(mark, _span_of_miss(mark)) for mark in session.misses)
    for span in session.takeovers:
        yield Label(kinds.TAKEOVER, kinds.OPERATOR, *span, version=kinds.IN_JOURNAL)
    for tried in session.recoveries:
        if not words.is_allowed("recovery", tried.recovery):
            continue
        name, ended_ns = words.spelled("recovery", tried.recovery), tried.ended_ns
        yield Label("recovery", name, tried.began_ns, ended_ns, version=kinds.IN_JOURNAL)
        if tried.worked is not None:
            outcome = "success" if tried.worked else "failure"
            yield Label("recovery_outcome", outcome, ended_ns, ended_ns, version=kinds.IN_JOURNAL)


def _of_incident(incident: Incident, words: _Words) -> Iterator[Label]:
    """A verdict speaks of the alarms up to its own time. A failure has begun by the first."""
    start_ns, confidence = incident.start_ns, min(max(incident.score, 0), 1)
    if incident.guess is not None:
        span = start_ns, incident.end_ns
        yield Label(kinds.ALARM, incident.guess, *span, "model", incident.model, confidence)
    if verdict := incident.verdict:
        end_ns = max(min(incident.end_ns, verdict.time_ns), start_ns)
        yield _as_label(verdict, (start_ns, end_ns))
        if verdict.judgement == "confirmed":
            yield _as_failure(verdict, words.cause(verdict.cause), start_ns)


def _span_of_miss(mark: Verdict) -> Span:
    """A mark without a time of its own comes some seconds after the failure began."""
    is_timed = mark.time_ns - mark.about_ns > AT_ONCE_NS
    return mark.about_ns - (0 if is_timed else REACTION_NS), mark.about_ns


def _missed_failures(
    task: DatasetTask[Profile], session: Session, clips: Mapping[str, Span], words: _Words
) -> Iterator[Label]:
    """Each is placed by the signals of the clip that holds most of its span."""
    log_ids, (starts_ns, ends_ns) = list(clips), np.array([*clips.values()]).reshape(-1, 2).T
    for mark in session.misses if clips else ():
        first_ns, onset_ns = span = _span_of_miss(mark)
        held_ns = np.minimum(ends_ns, span[1]) - np.maximum(starts_ns, span[0])
        if held_ns.max() > 0:
            start_ns, end_ns = clips[log_id := log_ids[held_ns.argmax()]]
            around = onset_ns - AROUND_A_MARK_NS, onset_ns + AROUND_A_MARK_NS
            channels = task.records(CHANNELS).get(log_id, [])
            signals = read_signals(task.lake, task.files(log_id), *around, channels)
            onset_ns = likely_onset(signals, (max(first_ns, start_ns), min(onset_ns, end_ns)))
        yield _as_failure(mark, words.cause(mark.cause), onset_ns)


def _as_label(verdict: Verdict, span: Span) -> Label:
    version = f"{verdict.by or UNSIGNED} {time_of(verdict):%Y-%m-%dT%H:%M:%SZ} {kinds.AT_THE_ROBOT}"
    return Label(kinds.VERDICT, verdict.judgement, *span, "review", version)


def _as_failure(verdict: Verdict, cause: str, onset_ns: int) -> Label:
    return replace(_as_label(verdict, (onset_ns, onset_ns)), kind="failure", value=cause)


def time_of(verdict: Verdict) -> datetime:
    """By the robot's clock, which in a simulation begins in 1970."""
    return datetime.fromtimestamp(verdict.time_ns // NS_PER_S, UTC)


def _unlisted_words(session: Session, log_id: str, words: _Words) -> Iterator[Finding]:
    """A typing error at the robot must not cost the whole episode."""
    events = session.clips[log_id]
    causes = {event.cause for event in events if isinstance(event, Verdict) and event.cause}
    tried = {event.recovery for event in events if event.event == "recovery_began"}
    for kind, typed, loss in (
        ("failure", causes, "has no cause"),
        ("recovery", tried, "is left out"),
    ):
        for word in sorted(word for word in typed if not words.is_allowed(kind, word)):
            message = (
                f'Its journal names the {kind} "{word}", which is not in the profile\'s '
                f"vocabulary, so that {kind} {loss}. Add it there, or `rename` it under [labels]."
            )
            yield Finding("label_conflict", "warning", message)


def _enter_verdicts(home: Home, sessions: Sequence[Session]) -> None:
    """Each goes into the record once, as any review does."""
    given = {
        content_key(session.name, event.model_dump()): (log_id, event)
        for session in sessions
        for log_id, events in session.clips.items()
        for event in events
        if isinstance(event, Verdict)
    }
    entries = record.entries(home, "review") if given else ()
    entered = {entry.details.get("sha256") for entry in entries}
    for sha256, (log_id, verdict) in given.items():
        if sha256 not in entered:
            details = {"via": kinds.NODES_JOURNAL, "at": time_of(verdict), "sha256": sha256}
            record.append(home, "review", log_id, details, by=verdict.by or UNSIGNED)

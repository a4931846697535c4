"""What people have made of each alarm, at the robot or later, and which failures raised none."""

from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import Literal

import pyarrow as pa

from regrasp.core.journal import Verdict
from regrasp.core.labels.kinds import UNKNOWN_CAUSE, is_at_robot
from regrasp.core.labels.precedence import BY_PEOPLE
from regrasp.core.labels.truth import (
    EARLY_PER_LATE,
    LATEST_NS,
    Failure,
    truth_by_verdicts,
    truth_of,
)
from regrasp.core.records import Episode, Example, Label, group_by
from regrasp.core.series import Span, overlaps
from regrasp.engine.results import Results
from regrasp.ingest.journal.step import JOURNALS
from regrasp.label.service.sessions import Incident, Session, sessions_of
from regrasp.label.steps import LABELS_IN_FORCE
from regrasp.storage.rows import among, as_records, labels_by_episode
from regrasp.storage.signals import no_signals
from regrasp.storage.tables import EPISODES

Status = Literal["confirmed", "false", "unjudged", "missed"]
STATUS: Mapping[str, Status] = {"confirmed": "confirmed", "rejected": "false", "missed": "missed"}


@dataclass(frozen=True)
class JudgedIncident:
    """A model's unbroken series of alarms, or a failure at which it raised none."""

    model: str
    robot: str
    session: str
    status: Status
    start_ns: int
    end_ns: int
    cause: str | None = None
    """The one that a person named."""
    guess: str | None = None
    """The one that the model named."""
    by: str | None = None
    """The reviewer's pseudonym. None if imported labels decide, or nothing does."""
    log_id: str | None = None
    episode_id: str | None = None
    """These two are None if no episode holds its time."""


@dataclass(frozen=True)
class _JudgedEpisode:
    episode: Episode
    is_whole: bool
    """Whether a person has stated all its failures, in a review or an import."""
    reviewer: str | None
    """Of a review of all of it, which overrules what was said at the robot."""
    failures: Mapping[Failure, Span]
    """Those that it states, each with the time in which an alarm is right."""

    @classmethod
    def of(cls, episode: Episode, labels: Sequence[Label]) -> "_JudgedEpisode":
        reviewer = next((label.value for label in labels if label.kind == "reviewed"), None)
        others = tuple(label for label in labels if not is_at_robot(label))
        example = Example(episode, no_signals(()), others)
        truth = truth_of(example, ())
        is_whole = bool(truth and truth.source in BY_PEOPLE)
        truth = truth if is_whole else truth_by_verdicts(example)
        failures = truth.with_next_onsets() if truth else ()
        spans = {own: _while_right(own, next_ns, episode) for own, next_ns in failures}
        return cls(episode, is_whole, reviewer, spans)

    def failure_at(self, span: Span) -> Failure | None:
        return next((own for own, right in self.failures.items() if overlaps(span, [right])), None)


def incidents_in(results: Results) -> list[JudgedIncident]:
    """Those of a profile, as its last run left them."""
    sessions, labels = sessions_of(results.records(JOURNALS)), results.summary(LABELS_IN_FORCE)
    return [] if labels is None else judge_incidents(sessions, results.rows(EPISODES), labels)


def judge_incidents(
    sessions: Sequence[Session], episodes: pa.Table, in_force: pa.Table
) -> list[JudgedIncident]:
    """A review of the whole episode decides, else a verdict at the robot, else imported labels."""
    log_ids = [log_id for session in sessions for log_id in session.log_ids]
    labels = labels_by_episode(among(in_force, "log_id", log_ids))
    by_log = group_by(as_records(among(episodes, "log_id", log_ids), Episode), attrgetter("log_id"))
    judged = []
    for session in sessions:
        # Two files of one clip have the same episodes, of which the reviewed one counts.
        held = (
            _JudgedEpisode.of(episode, labels[episode.episode_id])
            for log_id in session.log_ids
            for episode in by_log.get(log_id, ())
        )
        ranked = sorted(held, key=lambda own: (bool(own.reviewer), own.is_whole))
        by_span = {found.episode.span_ns: found for found in ranked}
        own = [by_span[span] for span in sorted(by_span)]
        found = [_judge(session, incident, own) for incident in session.incidents]
        judged += sorted([*found, *_misses(session, own)], key=attrgetter("start_ns"))
    return judged


def _while_right(failure: Failure, next_ns: int | None, episode: Episode) -> Span:
    """From just before the onset until it is over, or a recovery has worked, or the next begins."""
    if failure.onset_ns is None:
        return episode.span_ns
    cures_ns = [tried.end_ns for tried in failure.attempts if tried.worked]
    over_ns = failure.end_ns or min([*cures_ns, next_ns or episode.end_ns])
    return failure.onset_ns - EARLY_PER_LATE * LATEST_NS, max(over_ns, failure.onset_ns + LATEST_NS)


def _holding(time_ns: int, episodes: Sequence[_JudgedEpisode]) -> _JudgedEpisode | None:
    """Among episodes in order of time."""
    place = bisect_right(episodes, time_ns, key=attrgetter("episode.start_ns")) - 1
    return episodes[place] if place >= 0 and time_ns <= episodes[place].episode.end_ns else None


def _judge(
    session: Session, incident: Incident, episodes: Sequence[_JudgedEpisode]
) -> JudgedIncident:
    span, held = (incident.start_ns, incident.end_ns), _holding(incident.start_ns, episodes)
    status: Status = "unjudged"
    cause = by = None
    failure = held.failure_at(span) if held else None
    if held and (held.is_whole or failure) and (held.reviewer or not incident.verdict):
        status, by = "confirmed" if failure else "false", held.reviewer
        cause = failure.cause if failure else None
    elif verdict := incident.verdict:
        status, cause, by = STATUS[verdict.judgement], _cause(verdict), verdict.by or None
    served = incident.model, session.robot, session.name
    return JudgedIncident(*served, status, *span, cause, incident.guess, by, *_ids(held))


def _misses(session: Session, episodes: Sequence[_JudgedEpisode]) -> Iterator[JudgedIncident]:
    def missed(
        time_ns: int, cause: str | None, by: str | None, held: _JudgedEpisode | None
    ) -> JudgedIncident:
        served = session.model_at(time_ns), session.robot, session.name
        return JudgedIncident(*served, "missed", time_ns, time_ns, cause, None, by, *_ids(held))

    noticed = [(incident.start_ns, incident.end_ns) for incident in session.incidents]
    for mark in session.misses:
        held = _holding(mark.about_ns, episodes)
        if not (held and held.reviewer):
            noticed.append((mark.about_ns, mark.about_ns))
            yield missed(mark.about_ns, _cause(mark), mark.by or None, held)
    for held in episodes:
        for failure, right in held.failures.items():
            if not overlaps(right, noticed):
                onset_ns = failure.onset_ns or held.episode.start_ns
                yield missed(onset_ns, failure.cause, held.reviewer, held)


def _cause(verdict: Verdict) -> str | None:
    is_named = verdict.judgement != "rejected" and verdict.cause != UNKNOWN_CAUSE
    return verdict.cause if is_named else None


def _ids(held: _JudgedEpisode | None) -> tuple[str | None, str | None]:
    return (held.episode.log_id, held.episode.episode_id) if held else (None, None)

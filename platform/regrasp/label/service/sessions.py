"""What happened in one run of a node, pieced together from the journals of all its clips."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from operator import attrgetter, itemgetter
from typing import TypeVar

from regrasp.core.journal import (
    Alarmed,
    Event,
    ModelLoaded,
    RecoveryBegan,
    RecoveryEnded,
    RecoveryOutcome,
    Takeover,
    Verdict,
)
from regrasp.core.records import group_by
from regrasp.core.series import Span, merge
from regrasp.core.units import NS_PER_S
from regrasp.ingest.journal.step import start_of

Kind = TypeVar("Kind", bound=Event)
SAME_MARK_NS = 2 * NS_PER_S
"""Two marks of a missed failure that are closer than this mean the same one."""


@dataclass(frozen=True)
class Incident:
    """Alarms that followed each other without a pause, with the latest verdict on them."""

    model: str
    start_ns: int
    end_ns: int
    guess: str | None
    """The cause that the last alarm gave. None if the clip with the alarms is missing."""
    score: float
    verdict: Verdict | None


@dataclass(frozen=True)
class Recovery:
    """A recovery that the controller carried out."""

    recovery: str
    model: str
    began_ns: int
    ended_ns: int
    worked: bool | None
    """False if an operator took over during it, and else what the controller reported."""


@dataclass(frozen=True)
class Session:
    name: str
    robot: str
    clips: Mapping[str, Sequence[Event]]
    """Each clip's events, by `log_id`."""

    @property
    def log_ids(self) -> list[str]:
        return list(self.clips)

    @cached_property
    def events(self) -> list[Event]:
        """In order of time. An event that several clips hold comes once."""
        distinct = dict.fromkeys(event for events in self.clips.values() for event in events)
        return sorted(distinct, key=attrgetter("time_ns"))

    def of_kind(self, kind: type[Kind]) -> list[Kind]:
        return [event for event in self.events if isinstance(event, kind)]

    @cached_property
    def incidents(self) -> list[Incident]:
        """Those that any clip holds, and those that are known only by their verdict."""
        alarms = group_by(self.of_kind(Alarmed), attrgetter("incident_ns"))
        marked = {mark.about_ns for mark in self.of_kind(Verdict) if mark.judgement == "missed"}
        said = {key: own for key, own in self._verdicts.items() if own.judgement != "missed"}
        incidents = []
        for start_ns in sorted({*alarms, *(said.keys() - marked)}):
            own, verdict = alarms.get(start_ns, []), said.get(start_ns)
            incidents.append(
                Incident(
                    model=own[0].model if own else said[start_ns].model,
                    start_ns=start_ns,
                    end_ns=max([start_ns, *(alarm.time_ns for alarm in own)]),
                    guess=own[-1].cause if own else None,
                    score=max((alarm.score for alarm in own), default=0),
                    verdict=verdict,
                )
            )
        return incidents

    @cached_property
    def misses(self) -> list[Verdict]:
        """The marks of missed failures. Of two for one failure, the later to be given stands."""
        marks = [verdict for verdict in self._verdicts.values() if verdict.judgement == "missed"]
        misses: list[Verdict] = []
        for mark in sorted(marks, key=attrgetter("about_ns")):
            if misses and mark.about_ns - misses[-1].about_ns < SAME_MARK_NS:
                misses[-1] = max(mark, misses[-1], key=attrgetter("time_ns"))
            else:
                misses.append(mark)
        return misses

    @cached_property
    def takeovers(self) -> list[Span]:
        """One whose other end is in no clip reaches only as far as its own clip does."""
        spans: list[Span] = []
        began_ns: int | None = None
        for event in self.of_kind(Takeover):
            if began_ns is not None and not event.on:
                spans[-1] = began_ns, event.time_ns
            elif event.on:
                spans.append((event.time_ns, self._clip_at(event.time_ns)[1]))
            else:
                spans.append((self._clip_at(event.time_ns)[0], event.time_ns))
            began_ns = event.time_ns if event.on else None
        return merge(spans, 0)

    @cached_property
    def recoveries(self) -> list[Recovery]:
        return list(self._recoveries())

    def model_at(self, time_ns: int) -> str:
        """The model that was in service."""
        place = bisect_right(self._loaded, time_ns, key=attrgetter("time_ns")) - 1
        return (self._loaded[place] if place >= 0 else self.events[0]).model

    @cached_property
    def _loaded(self) -> list[ModelLoaded]:
        return self.of_kind(ModelLoaded)

    @cached_property
    def _verdicts(self) -> dict[int, Verdict]:
        """The latest about each time."""
        return {verdict.about_ns: verdict for verdict in self.of_kind(Verdict)}

    def _recoveries(self) -> Iterator[Recovery]:
        ends_ns = {event.began_ns: event.time_ns for event in self.of_kind(RecoveryEnded)}
        outcomes = {event.began_ns: event.worked for event in self.of_kind(RecoveryOutcome)}
        taken_ns = [start_ns for start_ns, _ in self.takeovers]
        for began in self.of_kind(RecoveryBegan):
            began_ns = began.time_ns
            ended_ns = max(ends_ns.get(began_ns, self._clip_at(began_ns)[1]), began_ns)
            is_taken_over = bisect_right(taken_ns, began_ns) < bisect_right(taken_ns, ended_ns)
            worked = False if is_taken_over else outcomes.get(began_ns)
            yield Recovery(began.recovery, began.model, began_ns, ended_ns, worked)

    @cached_property
    def _clip_spans(self) -> list[Span]:
        times_ns = ([event.time_ns for event in events] for events in self.clips.values())
        return sorted(((min(own), max(own)) for own in times_ns), key=itemgetter(1))

    def _clip_at(self, time_ns: int) -> Span:
        """The span of the clip that holds an event's time."""
        return self._clip_spans[bisect_left(self._clip_spans, time_ns, key=itemgetter(1))]


def sessions_of(journals: Mapping[str, Sequence[Event]]) -> list[Session]:
    """From each clip's events, by `log_id`."""
    clips: dict[tuple[str, str], dict[str, Sequence[Event]]] = {}
    for log_id, events in sorted(journals.items()):
        if start := start_of(events):
            clips.setdefault((start.session, start.robot), {})[log_id] = events
    return [Session(name, robot, own) for (name, robot), own in sorted(clips.items())]

"""Count each model's hours and events, for each robot and day.

Clips hold only a sample of the time. The hours therefore come from the tallies, which also count
the events whose clips never arrived.
"""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from regrasp.align.grouping import day_of
from regrasp.core.journal import ModelLoaded, RecoveryChosen, Tally
from regrasp.core.records import group_by
from regrasp.core.units import NS_PER_DAY, NS_PER_S
from regrasp.label.service.incidents import JudgedIncident
from regrasp.label.service.sessions import Session
from regrasp_runtime.responder import CALL_FOR_HELP

MOST_DAYS_BETWEEN_TALLIES = 366
"""Longer times are put into so many days, so that a clock that leaps costs nothing."""


@dataclass(frozen=True)
class Deployment:
    """A model in one mode. Its name alone could be that of another home's model."""

    model: str
    shadow: bool
    release: str
    digest: str


class Place(NamedTuple):
    deployment: Deployment
    robot: str
    day: str


Counts = Counter[str]
"""`served_ns`, `blind_ns`, each status of an incident, `lost` ones, and other events."""
Entry = tuple[int, str, int]
"""A time, what is counted then, and how much."""


def deployment_of(session: Session, model: str) -> Deployment:
    """A model that is known only by its tally has the session's mode, and no release."""
    loaded = session.of_kind(ModelLoaded)
    own = next((event for event in reversed(loaded) if event.model == model), None)
    shadow = any(event.shadow for event in loaded)
    return Deployment(model, shadow, own.release if own else "", own.digest if own else "")


def count_service(
    sessions: Sequence[Session], incidents: Sequence[JudgedIncident]
) -> dict[Place, Counts]:
    judged = group_by(incidents, lambda incident: (incident.session, incident.robot))
    counts: defaultdict[Place, Counts] = defaultdict(Counter)
    for session in sessions:
        own = judged.get((session.name, session.robot), [])
        for model in dict.fromkeys(event.model for event in session.events):
            deployment = deployment_of(session, model)
            for time_ns, name, amount in _entries(session, model, own):
                counts[Place(deployment, session.robot, day_of(time_ns))][name] += amount
    return counts


def _entries(session: Session, model: str, judged: Sequence[JudgedIncident]) -> Iterator[Entry]:
    incidents = [incident for incident in judged if incident.model == model]
    takeovers_ns = (start_ns for start_ns, _ in session.takeovers)
    recorded = {
        "incidents": [own.start_ns for own in incidents if own.status != "missed"],
        "takeovers": [time_ns for time_ns in takeovers_ns if session.model_at(time_ns) == model],
        "recoveries": [own.began_ns for own in session.recoveries if own.model == model],
    }
    yield from ((incident.start_ns, incident.status, 1) for incident in incidents)
    yield from ((time_ns, name, 1) for name, times_ns in recorded.items() for time_ns in times_ns)
    for choice in session.of_kind(RecoveryChosen):
        if (choice.model, choice.recovery) == (model, CALL_FOR_HELP):
            yield choice.time_ns, "gave_up", 1
    tallies = [tally for tally in session.of_kind(Tally) if tally.model == model]
    yield from _hours(tallies)
    yield from _unrecorded(tallies, recorded)
    tallied_ns = tallies[-1].time_ns if tallies else None
    for time_ns in recorded["incidents"]:
        if tallied_ns is None or time_ns > tallied_ns:
            yield time_ns, "untimed", 1


def _hours(tallies: Sequence[Tally]) -> Iterator[Entry]:
    """What each tally adds is spread evenly over the days since the one before it."""
    totals_ns, since_ns = {"served_ns": 0, "blind_ns": 0}, None
    for tally in tallies:
        stated_s = {"served_ns": tally.served_s, "blind_ns": tally.blind_s}
        added_ns = {
            name: max(round(seconds * NS_PER_S) - totals_ns[name], 0)
            for name, seconds in stated_s.items()
        }
        start_ns = tally.time_ns - sum(added_ns.values()) if since_ns is None else since_ns
        start_ns = max(start_ns, tally.time_ns - MOST_DAYS_BETWEEN_TALLIES * NS_PER_DAY)
        for name, amount_ns in added_ns.items():
            totals_ns[name] += amount_ns
            for time_ns, share in _days_between(start_ns, tally.time_ns) if amount_ns else ():
                yield time_ns, name, round(amount_ns * share)
        since_ns = tally.time_ns


def _days_between(start_ns: int, end_ns: int) -> Iterator[tuple[int, float]]:
    """A time in each day of a span, with that day's share of it."""
    if start_ns >= end_ns:
        yield end_ns, 1
        return
    for midnight_ns in range(start_ns - start_ns % NS_PER_DAY, end_ns, NS_PER_DAY):
        first_ns, last_ns = max(start_ns, midnight_ns), min(end_ns, midnight_ns + NS_PER_DAY)
        yield first_ns, (last_ns - first_ns) / (end_ns - start_ns)


def _unrecorded(tallies: Sequence[Tally], recorded: Mapping[str, list[int]]) -> Iterator[Entry]:
    """Events that no clip holds, on the day of the first tally to count them."""
    for name, times_ns in recorded.items():
        in_order, noted = sorted(times_ns), 0
        for tally in tallies:
            missing = getattr(tally, name) - bisect_right(in_order, tally.time_ns) - noted
            if missing > 0:
                noted += missing
                yield tally.time_ns, name, missing
                if name == "incidents":
                    yield tally.time_ns, "lost", missing

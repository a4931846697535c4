"""The models in service side by side: their rates, their recoveries, and who was last heard of."""

import re
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import Literal

from regrasp.core.errors import name_some
from regrasp.core.journal import RecoveryChosen
from regrasp.core.records import group_by
from regrasp.core.units import NS_PER_HOUR, NS_PER_S, counted
from regrasp.evaluation import intervals
from regrasp.evaluation.record import Estimate
from regrasp.label.service.incidents import JudgedIncident
from regrasp.label.service.sessions import Recovery, Session
from regrasp_fleet.service.counts import Counts, Deployment, Place, count_service, deployment_of

Chooser = Literal["model", "operator", "controller"]
MEASURES = ("alarms", "confirmed", "false", "missed", "takeovers", "recoveries")
LONGEST_WAIT_NS = 10 * NS_PER_S
"""A recovery is the model's doing if the controller began it so soon after the model chose it."""
BLIND_SHARE = 0.05
"""More of the time than this is worth a note."""


@dataclass(frozen=True)
class ModelInService(Deployment):
    """Of all robots and days, or of the one that is named. An alarm is a whole incident."""

    robot: str | None
    day: str | None
    served_h: float
    blind_h: float
    counts: dict[str, int]
    per_hour: dict[str, Estimate | None]
    """Both have each of `MEASURES`. Hours in which the model was blind do not count."""
    unjudged: int
    lost: int
    """Alarms whose clips have not arrived."""
    untimed: int
    """Alarms after a session's last tally, so that the time which led up to them is missing."""
    gave_up: int


@dataclass(frozen=True)
class RecoveryInService(Deployment):
    recovery: str
    chosen_by: Chooser
    tried: int
    worked: int
    failed: int
    success: Estimate | None
    """Among the tries whose outcome is known."""


@dataclass(frozen=True)
class RobotInService(Deployment):
    """A robot, with what it served when it was last heard of."""

    robot: str
    last_heard_ns: int


@dataclass(frozen=True)
class ServiceComparison:
    written_ns: int
    models: list[ModelInService]
    """Active ones first, and of each name the newest."""
    by_robot: list[ModelInService]
    by_day: list[ModelInService]
    recoveries: list[RecoveryInService]
    robots: list[RobotInService]
    notes: list[str]


def compare_service(
    sessions: Sequence[Session], incidents: Sequence[JudgedIncident]
) -> ServiceComparison:
    counts = count_service(sessions, incidents)
    models = _rows(counts, lambda place: (None, None))
    by_robot = _rows(counts, lambda place: (place.robot, None))
    by_day = _rows(counts, lambda place: (None, place.day))
    return ServiceComparison(
        written_ns=time.time_ns(),
        models=models,
        by_robot=sorted(by_robot, key=lambda row: row.robot or ""),
        by_day=sorted(by_day, key=lambda row: row.day or "", reverse=True),
        recoveries=sorted(_recoveries(sessions), key=lambda row: (_rank(row), -row.tried)),
        robots=sorted(_robots(sessions), key=attrgetter("last_heard_ns", "robot")),
        notes=list(_notes(models)),
    )


def title_of(deployment: Deployment) -> str:
    return f"{deployment.model} in shadow" if deployment.shadow else deployment.model


def _rank(deployment: Deployment) -> tuple[bool, str, int, str]:
    name, _, number = deployment.model.rpartition("/")
    is_numbered = re.fullmatch(r"[0-9]+", number)
    return deployment.shadow, name, -int(number) if is_numbered else 0, deployment.digest


def _rows(
    counts: Mapping[Place, Counts], part: Callable[[Place], tuple[str | None, str | None]]
) -> list[ModelInService]:
    sums: defaultdict[tuple[Deployment, str | None, str | None], Counts] = defaultdict(Counter)
    for place, own in counts.items():
        sums[place.deployment, *part(place)].update(own)
    return sorted((_row(*key, own) for key, own in sums.items()), key=_rank)


def _row(
    deployment: Deployment, robot: str | None, day: str | None, counts: Counts
) -> ModelInService:
    events = {name: counts["incidents" if name == "alarms" else name] for name in MEASURES}
    undecided = dict.fromkeys(("confirmed", "false"), counts["unjudged"] + counts["lost"])
    return ModelInService(
        **vars(deployment),
        robot=robot,
        day=day,
        served_h=counts["served_ns"] / NS_PER_HOUR,
        blind_h=counts["blind_ns"] / NS_PER_HOUR,
        counts=events,
        per_hour={
            name: _rate(count, undecided.get(name, 0), counts["served_ns"])
            for name, count in events.items()
        },
        unjudged=counts["unjudged"],
        lost=counts["lost"],
        untimed=counts["untimed"],
        gave_up=counts["gave_up"],
    )


def _rate(events: int, undecided: int, served_ns: int) -> Estimate | None:
    """The interval reaches up to where every undecided alarm would put it.

    Otherwise a model whose alarms nobody judges would seem to raise no false ones.
    """
    known, most = (intervals.per_hour(events + more, served_ns) for more in (0, undecided))
    return known.model_copy(update={"high": most.high}) if known and most else None


def _recoveries(sessions: Sequence[Session]) -> Iterator[RecoveryInService]:
    outcomes: defaultdict[tuple[Deployment, str, Chooser], list[bool | None]] = defaultdict(list)
    for session in sessions:
        choices = group_by(session.of_kind(RecoveryChosen), attrgetter("recovery"))
        for model, tries in group_by(session.recoveries, attrgetter("model")).items():
            deployment = deployment_of(session, model)
            for tried in tries:
                own = () if deployment.shadow else choices.get(tried.recovery, ())
                chooser = _chooser(tried, session, own)
                outcomes[deployment, tried.recovery, chooser].append(tried.worked)
    for (deployment, recovery, chooser), results in outcomes.items():
        known = [worked for worked in results if worked is not None]
        yield RecoveryInService(
            **vars(deployment),
            recovery=recovery,
            chosen_by=chooser,
            tried=len(results),
            worked=known.count(True),
            failed=known.count(False),
            success=intervals.share(known),
        )


def _chooser(tried: Recovery, session: Session, choices: Sequence[RecoveryChosen]) -> Chooser:
    if any(start_ns <= tried.began_ns <= end_ns for start_ns, end_ns in session.takeovers):
        return "operator"
    is_chosen = any(0 <= tried.began_ns - own.time_ns <= LONGEST_WAIT_NS for own in choices)
    return "model" if is_chosen else "controller"


def _robots(sessions: Sequence[Session]) -> Iterator[RobotInService]:
    """One row for a robot's active node, and one for any in shadow."""
    latest: dict[tuple[str, bool], RobotInService] = {}
    for session in sorted(sessions, key=lambda session: session.events[-1].time_ns):
        last_ns = session.events[-1].time_ns
        deployment = deployment_of(session, session.model_at(last_ns))
        robot = RobotInService(**vars(deployment), robot=session.robot, last_heard_ns=last_ns)
        latest[session.robot, deployment.shadow] = robot
    yield from latest.values()


def _notes(models: Sequence[ModelInService]) -> Iterator[str]:
    """What the rates lack. The table of models has each one's part in it."""
    if unjudged := sum(row.unjudged for row in models):
        yield (
            f"No verdict has come for {counted(unjudged, 'alarm')}. "
            "`regrasp review push` sends such alarms first."
        )
    if lost := sum(row.lost for row in models):
        yield (
            f"The nodes counted {counted(lost, 'alarm')} that no clip here holds. The limit on a "
            "robot's disk deleted those clips, or they were not copied or were erased."
        )
    if untimed := [title_of(row) for row in models if row.untimed]:
        yield (
            f"The rates of {name_some(untimed)} are too high: a clip with alarms was cut short, "
            "and so the hours before them are not known."
        )
    blind_h = sum(row.blind_h for row in models)
    if blind_h > BLIND_SHARE * (whole_h := blind_h + sum(row.served_h for row in models)):
        yield (
            f"An input was missing for {blind_h / whole_h:.0%} of the time, as it is while a "
            "robot is switched off. That time is left out of the rates."
        )

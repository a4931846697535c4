"""Which attempts belong together: by their labels, their content, their time and their robot."""

from bisect import bisect
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import cache
from itertools import groupby
from operator import attrgetter
from typing import Literal, get_args

from regrasp.core.records import Episode, Label, Split, group_by
from regrasp.core.series import Span
from regrasp.core.spelling import in_natural_order
from regrasp.core.units import NS_PER_DAY, NS_PER_HOUR, NS_PER_S, SECONDS_PER_DAY

Grouping = Literal["time", "log", "day"]
"""From the finest to the coarsest."""

ENOUGH_GROUPS = 5
TIME_BLOCKS_PER_LOG = 10
MARGINS_PER_ATTEMPT = 20
"""A twentieth at each end is the margin that a recorder's buffer shares with the next attempt."""
LONGEST_BREAK_NS, LONGEST_SHIFT_NS = 4 * NS_PER_HOUR, 20 * NS_PER_HOUR
ID_DIGITS = 16
UNSTATED = "log-"
"""The start of the name of a group that is one log, one session or a block of one."""
# A clock that reads earlier than this counts from boot or from the start of a simulation.
WALL_CLOCK_NS = int(datetime(2001, 1, 1, tzinfo=UTC).timestamp()) * NS_PER_S


@dataclass(frozen=True)
class EpisodeSpan:
    """A span that was cut from a log, with the group, split and robot that its labels state."""

    log_id: str
    start_ns: int
    end_ns: int
    group: str | None = None
    split: Split | None = None
    robot: str | None = None
    shift_day: str | None = None
    """The day on which its shift began, once `in_shifts` has seen the attempts around it."""
    verdict: str | None = None
    """The cause of its failure or else its outcome, if it has a stated group and imported ones."""
    session: str | None = None
    """The run of the node that recorded it, if its log is a clip."""

    @classmethod
    def of(cls, log_id: str, start_ns: int, end_ns: int, labels: Sequence[Label]) -> "EpisodeSpan":
        """Where labels disagree, the checks say so."""
        said = {label.kind: label.value for label in labels}
        split = next((known for known in get_args(Split) if known == said.get("split")), None)
        group = said.get("group")
        imported = {label.kind: label.value for label in labels if label.source == "import"}
        verdict = imported.get("failure") or imported.get("outcome") if group else None
        return cls(log_id, start_ns, end_ns, group, split, said.get("robot"), verdict=verdict)

    @property
    def is_placed(self) -> bool:
        """Whether the user has said where it belongs."""
        return bool(self.group or self.split)

    @property
    def day(self) -> str | None:
        return (self.shift_day or day_of(self.start_ns)) if self.start_ns >= WALL_CLOCK_NS else None


@dataclass(frozen=True)
class LogIdentity:
    """What is known of a log apart from its attempts."""

    name: str
    content: str
    """A hash that stays the same when the file is saved anew."""
    twins: Collection[str] = ()
    """The other logs that hold all or a part of it, present or gone."""


Neighbours = tuple[int | None, int | None]


def day_of(time_ns: int) -> str:
    """The date in UTC, as 2026-01-31."""
    return _date_of(time_ns // NS_PER_DAY)


@cache
def _date_of(days: int) -> str:
    return datetime.fromtimestamp(days * SECONDS_PER_DAY, UTC).date().isoformat()


def in_shifts(attempts: Sequence[EpisodeSpan]) -> list[EpisodeSpan]:
    """Work that goes on past midnight in UTC keeps its day, unless it goes on around the clock."""
    shifts: list[list[int]] = []
    reach_ns = 0
    for place in sorted(range(len(attempts)), key=lambda place: attempts[place].start_ns):
        if (attempt := attempts[place]).start_ns >= WALL_CLOCK_NS:
            if attempt.start_ns - reach_ns >= LONGEST_BREAK_NS:
                shifts.append([])
            shifts[-1].append(place)
            reach_ns = max(reach_ns, attempt.end_ns)
    dated = list(attempts)
    for places in shifts:
        first, last = attempts[places[0]], attempts[places[-1]]
        if last.start_ns - first.start_ns < LONGEST_SHIFT_NS and last.day != first.day:
            for place in places:
                dated[place] = replace(attempts[place], shift_day=first.day)
    return dated


def core_of(attempt: EpisodeSpan | Episode) -> Span:
    """Its time without the margins. Two are of the same time if these overlap."""
    margin_ns = (attempt.end_ns - attempt.start_ns) // MARGINS_PER_ATTEMPT
    return attempt.start_ns + margin_ns, attempt.end_ns - margin_ns


def choose_grouping(attempts: Sequence[EpisodeSpan], at_least: Grouping | None = None) -> Grouping:
    """The coarsest grouping that gives enough groups: scores on another day flatter least."""
    if at_least == "day" or len({attempt.day for attempt in attempts} - {None}) >= ENOUGH_GROUPS:
        return "day"
    return "log" if at_least == "log" or len(sessions(attempts)) >= ENOUGH_GROUPS else "time"


def group_attempts(
    attempts: Sequence[EpisodeSpan],
    recordings: Mapping[str, LogIdentity],
    grouping: Grouping,
    by: Grouping | None,
    settled: Collection[str],
) -> list[str]:
    """Each attempt's group. Those of one log are given in order of time.

    One that the user has not placed goes with the original of its recording, else with the stated
    group in whose midst it was recorded, else by the grouping. Of two copies, a log that is
    `settled` is the original.
    """
    groups = list(_by_grouping(attempts, recordings, grouping))
    names = {log_id: log.name for log_id, log in recordings.items()}
    joining = joining_neighbours(attempts, grouping, by)
    for place, (before, after) in stated_neighbours(attempts, names).items():
        attempt = attempts[place]
        around = [attempts[side] for side in (before, after) if side is not None]
        is_amid = before is not None and after is not None and around[0].group == around[1].group
        if is_amid or place in joining:
            nearest = min(around, key=lambda other: abs(other.start_ns - attempt.start_ns))
            groups[place] = str((nearest if attempt.day else around[0]).group)
    for place, original in _originals(attempts, recordings, settled):
        groups[place] = groups[original]
    return groups


def joining_neighbours(
    attempts: Sequence[EpisodeSpan], grouping: Grouping, by: Grouping | None
) -> set[int]:
    """The unplaced attempts that belong with the stated groups next to them.

    Where most attempts have a `group` label, the labels of the rest are taken to be late.
    """
    are_late = by is None and _most_have_a_group(attempts)
    return {
        place
        for place, attempt in enumerate(attempts)
        if not attempt.is_placed and (are_late or (grouping == "day" and attempt.day))
    }


def stated_neighbours(
    attempts: Sequence[EpisodeSpan], names: Mapping[str, str]
) -> dict[int, Neighbours]:
    """For each unplaced attempt, the nearest with a stated group before and after it.

    They are of the same day, and not of another robot. Logs without a date go by their names.
    Where few have a group, one that recurs on several days says nothing of its neighbours.
    """
    days_of_group = Counter(
        group for group, _ in {(attempt.group, attempt.day) for attempt in attempts}
    )
    are_usual = _most_have_a_group(attempts)
    telling = (
        place
        for place, attempt in enumerate(attempts)
        if are_usual or not attempt.group or days_of_group[attempt.group] == 1
    )

    def turn(place: int) -> tuple[str, tuple[str, ...], int]:
        attempt = attempts[place]
        name = () if attempt.day else in_natural_order(names[attempt.log_id])
        return attempt.day or "", name, attempt.start_ns

    neighbours: dict[int, Neighbours] = {}
    in_order = sorted(telling, key=turn)
    for _, of_day in groupby(in_order, lambda place: attempts[place].day):
        places = list(of_day)
        before, after = (dict(_last_stated(attempts, way)) for way in (places, places[::-1]))
        neighbours |= {
            place: (before.get(place), after.get(place)) for place in before.keys() | after.keys()
        }
    return neighbours


def sessions(attempts: Sequence[EpisodeSpan]) -> list[list[str]]:
    """The logs, in runs that one robot recorded at the same time, as with several recorders.

    Logs that name no robot may be a fleet's. They are taken for one robot's if that leaves enough
    sessions, or if no more than two overlap on average and there is more than one moment to split.
    """
    found = []
    for robot, own in group_by(attempts, attrgetter("robot")).items():
        runs = _overlapping(own, attrgetter("start_ns", "end_ns"))
        if len(runs) < ENOUGH_GROUPS:
            # Margins would chain all the logs of a recorder with a buffer into one session.
            runs = _overlapping(own, core_of)
        log_ids = dict.fromkeys(attempt.log_id for attempt in own)
        are_pairs = 2 * len(runs) >= len(log_ids) and any(_moments(own))
        is_one_robot = robot or len(runs) >= ENOUGH_GROUPS or are_pairs
        found += runs if is_one_robot else [[log_id] for log_id in log_ids]
    return found


def _most_have_a_group(attempts: Sequence[EpisodeSpan]) -> bool:
    return 2 * sum(bool(attempt.group) for attempt in attempts) > len(attempts)


def _overlapping(
    attempts: Iterable[EpisodeSpan], span_of: Callable[[EpisodeSpan], Span]
) -> list[list[str]]:
    spans: dict[str, Span] = {}
    for attempt in attempts:
        span = span_of(attempt)
        start_ns, end_ns = spans.get(attempt.log_id, span)
        spans[attempt.log_id] = min(start_ns, span[0]), max(end_ns, span[1])
    runs: list[list[str]] = []
    reach_ns = 0
    for log_id in sorted(spans, key=spans.__getitem__):
        start_ns, end_ns = spans[log_id]
        if start_ns < WALL_CLOCK_NS or start_ns >= reach_ns:
            runs.append([])
        runs[-1].append(log_id)
        reach_ns = max(reach_ns, end_ns if start_ns >= WALL_CLOCK_NS else 0)
    return runs


def _moments(attempts: Sequence[EpisodeSpan]) -> list[int]:
    """Each attempt's number in time. Those that several recorders saw have the same."""
    moments, moment, reach_ns = [0] * len(attempts), -1, None
    for place in sorted(range(len(attempts)), key=lambda place: attempts[place].start_ns):
        attempt = attempts[place]
        if reach_ns is None or (attempt.start_ns + attempt.end_ns) // 2 >= reach_ns:
            moment, reach_ns = moment + 1, attempt.end_ns
        moments[place] = moment
    return moments


def _blocks(attempts: Sequence[EpisodeSpan], session_of: Mapping[str, str]) -> dict[int, int]:
    """Which tenth of its session each attempt is in."""
    by_session = group_by(range(len(attempts)), lambda place: session_of[attempts[place].log_id])
    blocks = {}
    for places in by_session.values():
        moments = _moments([attempts[place] for place in places])
        count = max(moments) + 1
        for place, moment in zip(places, moments, strict=True):
            blocks[place] = moment * TIME_BLOCKS_PER_LOG // count
    return blocks


def _by_grouping(
    attempts: Sequence[EpisodeSpan], recordings: Mapping[str, LogIdentity], grouping: Grouping
) -> Iterator[str]:
    session_of = {log_id: logs[0] for logs in sessions(attempts) for log_id in logs}
    blocks = _blocks(attempts, session_of) if grouping == "time" else {}

    def name_of(log_id: str) -> str:
        return UNSTATED + recordings[log_id].content[:ID_DIGITS]

    for place, attempt in enumerate(attempts):
        session = name_of(session_of[attempt.log_id])
        if attempt.group:
            yield attempt.group
        elif attempt.split:
            # The user has drawn the line, so no guessed group may reach across it.
            yield f"{name_of(attempt.log_id)}-{attempt.split}"
        elif grouping == "time":
            yield f"{session}-block-{blocks[place]}"
        else:
            yield (grouping == "day" and attempt.day) or session


def _last_stated(
    attempts: Sequence[EpisodeSpan], places: Sequence[int]
) -> Iterator[tuple[int, int]]:
    """Each unplaced attempt, with the last before it that has a group and may be its robot's."""
    last_of_robot: dict[str | None, int] = {}
    last = None
    for place in places:
        attempt = attempts[place]
        if attempt.group:
            last = last_of_robot[attempt.robot] = place
        elif not attempt.split:
            found = (
                last_of_robot.get(attempt.robot, last_of_robot.get(None)) if attempt.robot else last
            )
            if found is not None:
                yield place, found


def _originals(
    attempts: Sequence[EpisodeSpan], recordings: Mapping[str, LogIdentity], settled: Collection[str]
) -> Iterator[tuple[int, int]]:
    """Each unplaced attempt of a copy, with the attempt of the original that is nearest in time."""
    places = group_by(range(len(attempts)), lambda place: attempts[place].log_id)

    def precedence(log_id: str) -> tuple[bool, bool, int, int, str]:
        first, last = attempts[places[log_id][0]], attempts[places[log_id][-1]]
        length_ns = last.end_ns - first.start_ns
        content = recordings[log_id].content
        return not first.is_placed, log_id not in settled, -length_ns, first.start_ns, content

    earlier: dict[str, int] = {}
    for log_id in sorted((log_id for log_id in places if recordings[log_id].twins), key=precedence):
        twins = earlier.keys() & recordings[log_id].twins
        earlier[log_id] = len(earlier)
        if not twins:
            continue
        original = places[min(twins, key=earlier.__getitem__)]
        starts_ns = [attempts[place].start_ns for place in original]
        for place in places[log_id]:
            if not attempts[place].is_placed:
                middle_ns = (attempts[place].start_ns + attempts[place].end_ns) // 2
                yield place, original[max(0, bisect(starts_ns, middle_ns) - 1)]

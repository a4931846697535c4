"""The page of a fleet: who needs attention, what is changing, and where the time goes."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from regrasp.core.labels.kinds import NO_FAILURE
from regrasp.core.records import Label
from regrasp.core.robust import usual
from regrasp.core.units import NS_PER_S
from regrasp.report.page import TIMELINE_SCRIPT, render_page
from regrasp.report.timeline import Timeline
from regrasp_fleet.cycles import Alert, Cycle, FleetComparison, Trend

LASTING_KINDS = ("wear", "limp")
RECENT_CYCLES = 20
MOST_ALERTS, MOST_QUIET_TRENDS, MOST_POINTS = 200, 12, 300
WIDTH, HEIGHT = 300, 70
ALARMS = "alarms"
BETWEEN = "between phases"
BAND_SIGMAS = 3


@dataclass(frozen=True)
class Chart:
    trend: Trend
    points: str
    band_top: float
    band_height: float
    low: float
    high: float


@dataclass(frozen=True)
class RobotHealth:
    """One robot. Its need is its lasting alerts, and the share of recent cycles with any."""

    robot: str
    cycles: int
    failed: int
    need: float
    kinds: Mapping[str, int]
    cycle_s: float
    charts: Sequence[Chart]


@dataclass(frozen=True)
class Phase:
    name: str
    seconds: float
    share: float
    is_idle: bool


def render_fleet(
    name: str,
    cycles: Sequence[Cycle],
    labels: Mapping[str, Sequence[Label]],
    found: FleetComparison,
    timelines: Mapping[str, Timeline],
    idle_phases: Sequence[str],
    champion: str | None,
) -> str:
    by_robot = defaultdict(list)
    for cycle in sorted(cycles, key=lambda each: each.episode.start_ns):
        by_robot[cycle.robot].append(cycle)
    robots = [_health(own, found) for own in by_robot.values()]
    phases = _phases(cycles, labels, idle_phases)
    return render_page(
        "templates/fleet.html",
        [TIMELINE_SCRIPT],
        package="regrasp_fleet",
        name=name,
        cycles=len(cycles),
        robots=sorted(robots, key=lambda each: (-each.need, each.robot)),
        alerts=found.alerts[:MOST_ALERTS],
        alert_count=len(found.alerts),
        timelines=timelines,
        logs={each.episode.episode_id: each.episode.log for each in cycles},
        phases=phases,
        bottleneck=next((each for each in phases if not each.is_idle), None),
        causes=_causes(cycles, labels),
        champion=champion,
        size=(WIDTH, HEIGHT),
    )


def most_urgent_first(alerts: Sequence[Alert], cycles: Sequence[Cycle]) -> list[Alert]:
    """What lasts, and then the newest."""
    starts_ns = {each.episode.episode_id: each.episode.start_ns for each in cycles}
    return sorted(
        alerts, key=lambda x: (x.kind not in LASTING_KINDS, -starts_ns[x.episode_id], x.channel)
    )


def _health(cycles: Sequence[Cycle], found: FleetComparison) -> RobotHealth:
    robot, recent = cycles[0].robot, {each.episode.episode_id for each in cycles[-RECENT_CYCLES:]}
    alerts = [each for each in found.alerts if each.robot == robot]
    alerted = recent & {each.episode_id for each in alerts}
    need = sum(each.kind in LASTING_KINDS for each in alerts) + len(alerted) / len(recent)
    seconds = np.array([each.episode.end_ns - each.episode.start_ns for each in cycles]) / NS_PER_S
    series = {"cycle time, s": seconds}
    if alarms := [each.measures[ALARMS, ""] for each in cycles if (ALARMS, "") in each.measures]:
        window = np.ones(min(RECENT_CYCLES // 2, len(alarms)))
        series["the champion's alarms for each cycle"] = np.convolve(
            alarms, window / len(window), "valid"
        )
    own = sorted(
        (each for each in found.trends if each.robot == robot), key=lambda x: not x.is_alerting
    )
    trends = own[: sum(each.is_alerting for each in own) + MOST_QUIET_TRENDS]
    for measure, values in series.items():
        centre, spread = map(float, usual(values))
        band = centre - BAND_SIGMAS * spread, centre + BAND_SIGMAS * spread
        trends.append(Trend(robot, measure, "", values, band, False))
    failed = sum(not each.is_good for each in cycles)
    kinds, charts = Counter(each.kind for each in alerts), list(map(_chart, trends))
    return RobotHealth(robot, len(cycles), failed, need, kinds, float(np.median(seconds)), charts)


def _chart(trend: Trend) -> Chart:
    """Of too many cycles, each few give their highest."""
    values = trend.values
    values = np.maximum.reduceat(values, np.arange(0, len(values), 1 + len(values) // MOST_POINTS))
    low, high = min(values.min(), trend.band[0]), max(values.max(), trend.band[1])
    scale = HEIGHT / ((high - low) or 1)
    points = zip(np.linspace(0, WIDTH, len(values)), (high - values) * scale, strict=True)
    band = (high - trend.band[1]) * scale, (trend.band[1] - trend.band[0]) * scale
    return Chart(trend, " ".join(f"{x:.1f},{y:.1f}" for x, y in points), *band, low, high)


def _phases(
    cycles: Sequence[Cycle], labels: Mapping[str, Sequence[Label]], idle: Sequence[str]
) -> list[Phase]:
    """In good cycles, the longest first. Without phases, the actions that rules saw."""
    good = [each.episode for each in cycles if each.is_good]
    said = [label for each in good for label in labels[each.episode_id]]
    kind = "phase" if any(label.kind == "phase" for label in said) else "action"
    spent: Counter[str] = Counter()
    for label in (each for each in said if each.kind == kind):
        spent[label.value] += (label.end_ns or 0) - (label.start_ns or 0)
    whole_ns = sum(each.end_ns - each.start_ns for each in good)
    if spent and (rest_ns := whole_ns - spent.total()) > whole_ns / 100:
        spent[BETWEEN] = rest_ns
    return [
        Phase(
            name,
            time_ns / NS_PER_S / len(good),
            time_ns / whole_ns,
            name in (*idle, BETWEEN),
        )
        for name, time_ns in spent.most_common()
    ]


def _causes(
    cycles: Sequence[Cycle], labels: Mapping[str, Sequence[Label]]
) -> list[tuple[str, int, int, int]]:
    """Each cause with its cycles, those with a recovery, and those in which one worked."""
    tallies: defaultdict[str, list[tuple[bool, bool]]] = defaultdict(list)
    for cycle in cycles:
        said = {(each.kind, each.value) for each in labels[cycle.episode.episode_id]}
        tried = any(kind == "recovery" for kind, _ in said)
        worked = tried and bool(said & {("recovery_outcome", "success"), ("outcome", "success")})
        for cause in {value for kind, value in said if kind == "failure"} - {NO_FAILURE}:
            tallies[cause].append((tried, worked))
    rows = [
        (cause, len(each), sum(x[0] for x in each), sum(x[1] for x in each))
        for cause, each in tallies.items()
    ]
    return sorted(rows, key=lambda row: (-row[1], row[0]))

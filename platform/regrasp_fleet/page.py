"""The page of a fleet: who needs attention, what is changing, and where the time goes."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from operator import attrgetter

import numpy as np

from regrasp.core.labels.kinds import NO_FAILURE
from regrasp.core.records import Label, group_by
from regrasp.core.robust import usual
from regrasp.core.units import NS_PER_S
from regrasp.report.page import TIMELINE_SCRIPT, render_page
from regrasp.report.timeline import Timeline
from regrasp_fleet.cycles import ALARMS, Alert, Cycles, FleetComparison, Trend

LASTING_KINDS = ("wear", "limp")
SUCCESSES = {("recovery_outcome", "success"), ("outcome", "success")}
RECENT_CYCLES = 20
MOST_ALERTS, MOST_QUIET_TRENDS, MOST_POINTS = 200, 12, 300
WIDTH, HEIGHT = 300, 70
BETWEEN = "between phases"
BAND_SIGMAS = 3
EpisodeLabels = Mapping[str, Sequence[Label]]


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
    """One robot. `need` is its lasting alerts plus the share of recent cycles with an alert."""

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
    cycles: Cycles,
    labels: EpisodeLabels,
    found: FleetComparison,
    timelines: Mapping[str, Timeline],
    idle_phases: Sequence[str],
    champion: str | None,
) -> str:
    in_order = sorted(cycles, key=lambda cycle: cycle.episode.start_ns)
    robots = [_health(own, found) for own in group_by(in_order, attrgetter("robot")).values()]
    phases = _phases(cycles, labels, idle_phases)
    return render_page(
        "templates/fleet.html",
        [TIMELINE_SCRIPT],
        package="regrasp_fleet",
        name=name,
        cycles=len(cycles),
        robots=sorted(robots, key=lambda health: (-health.need, health.robot)),
        alerts=found.alerts[:MOST_ALERTS],
        alert_count=len(found.alerts),
        timelines=timelines,
        logs={cycle.episode.episode_id: cycle.episode.log for cycle in cycles},
        phases=phases,
        bottleneck=next((phase for phase in phases if not phase.is_idle), None),
        causes=_causes(cycles, labels),
        champion=champion,
        size=(WIDTH, HEIGHT),
    )


def most_urgent_first(alerts: Sequence[Alert], cycles: Cycles) -> list[Alert]:
    """Lasting alerts come first, and among equals the newest."""
    starts_ns = {cycle.episode.episode_id: cycle.episode.start_ns for cycle in cycles}
    newest_first = sorted(alerts, key=lambda alert: (-starts_ns[alert.episode_id], alert.channel))
    return sorted(newest_first, key=lambda alert: alert.kind not in LASTING_KINDS)


def _health(cycles: Cycles, found: FleetComparison) -> RobotHealth:
    robot, recent = cycles[0].robot, {cycle.episode.episode_id for cycle in cycles[-RECENT_CYCLES:]}
    alerts = [alert for alert in found.alerts if alert.robot == robot]
    alerted = recent & {alert.episode_id for alert in alerts}
    need = sum(alert.kind in LASTING_KINDS for alert in alerts) + len(alerted) / len(recent)
    seconds = np.array([cycle.episode.length_ns for cycle in cycles]) / NS_PER_S
    series = {"cycle time, s": seconds}
    if alarms := [cycle.measures[ALARMS, ""] for cycle in cycles if (ALARMS, "") in cycle.measures]:
        window = np.ones(min(RECENT_CYCLES // 2, len(alarms)))
        running_mean = np.convolve(alarms, window / len(window), "valid")
        series["the champion's alarms for each cycle"] = running_mean
    own = [trend for trend in found.trends if trend.robot == robot]
    own.sort(key=lambda trend: not trend.is_alerting)
    trends = own[: sum(trend.is_alerting for trend in own) + MOST_QUIET_TRENDS]
    for measure, values in series.items():
        centre, spread = map(float, usual(values))
        band = centre - BAND_SIGMAS * spread, centre + BAND_SIGMAS * spread
        trends.append(Trend(robot, measure, "", values, band, False))
    failed = sum(not cycle.is_good for cycle in cycles)
    kinds, charts = Counter(alert.kind for alert in alerts), list(map(_chart, trends))
    return RobotHealth(robot, len(cycles), failed, need, kinds, float(np.median(seconds)), charts)


def _chart(trend: Trend) -> Chart:
    """A long series is thinned to the highest of every few values."""
    values = trend.values
    values = np.maximum.reduceat(values, np.arange(0, len(values), 1 + len(values) // MOST_POINTS))
    low, high = min(values.min(), trend.band[0]), max(values.max(), trend.band[1])
    scale = HEIGHT / ((high - low) or 1)
    points = zip(np.linspace(0, WIDTH, len(values)), (high - values) * scale, strict=True)
    band = (high - trend.band[1]) * scale, (trend.band[1] - trend.band[0]) * scale
    return Chart(trend, " ".join(f"{x:.1f},{y:.1f}" for x, y in points), *band, low, high)


def _phases(cycles: Cycles, labels: EpisodeLabels, idle: Sequence[str]) -> list[Phase]:
    """The phases of good cycles, the longest first, or else the actions that rules saw."""
    good = [cycle.episode for cycle in cycles if cycle.is_good]
    said = [label for episode in good for label in labels[episode.episode_id]]
    kind = "phase" if any(label.kind == "phase" for label in said) else "action"
    spent: Counter[str] = Counter()
    for label in (label for label in said if label.kind == kind):
        spent[label.value] += (label.end_ns or 0) - (label.start_ns or 0)
    whole_ns = sum(episode.length_ns for episode in good)
    if spent and (rest_ns := whole_ns - spent.total()) > whole_ns / 100:
        spent[BETWEEN] = rest_ns
    return [
        Phase(name, time_ns / NS_PER_S / len(good), time_ns / whole_ns, name in (*idle, BETWEEN))
        for name, time_ns in spent.most_common()
    ]


def _causes(cycles: Cycles, labels: EpisodeLabels) -> list[tuple[str, int, int, int]]:
    """Each cause with its cycles, those with a recovery, and those in which one worked."""
    failed, tried, worked = Counter[str](), Counter[str](), Counter[str]()
    for cycle in cycles:
        said = {(label.kind, label.value) for label in labels[cycle.episode.episode_id]}
        causes = {value for kind, value in said if kind == "failure"} - {NO_FAILURE}
        failed.update(causes)
        if any(kind == "recovery" for kind, _ in said):
            tried.update(causes)
            worked.update(causes if said & SUCCESSES else ())
    rows = [(cause, count, tried[cause], worked[cause]) for cause, count in failed.items()]
    return sorted(rows, key=lambda row: (-row[1], row[0]))

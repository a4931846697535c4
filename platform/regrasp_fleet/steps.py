"""Measure each new cycle, compare them all, and keep the alerts as a table and a page."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from regrasp.check.steps import VERDICT
from regrasp.core.feet import feet_of
from regrasp.core.labels.kinds import is_failure, is_of_clip
from regrasp.core.records import Episode, Finding, Label, group_by
from regrasp.core.schemas import EPISODE_ID, LOG_ID, LOG_NAME, NUMBER, TEXT
from regrasp.engine.data import LOG, Page, Source, Summary, not_in_the_key
from regrasp.engine.step import DatasetStep, Step, profile_keys
from regrasp.engine.task import DatasetTask, LogTask
from regrasp.label.in_force import InForce, labels_in_force
from regrasp.profile.schema import Profile
from regrasp.registry.history import history_of
from regrasp.registry.lookup import find_model, open_registry
from regrasp.report.step import PROFILE_NAME
from regrasp.report.timeline import Timeline, make_timeline, read_footage
from regrasp.storage import stored
from regrasp.storage.embeddings import read_embeddings
from regrasp.storage.media import frames_between
from regrasp.storage.rows import as_records
from regrasp.storage.tables import EMBEDDINGS, EPISODES, FINDINGS, LABELS, MEDIA, Table
from regrasp_fleet.cycles import ALARMS, Alert, Cycle, Trajectory
from regrasp_fleet.service import step as service

if TYPE_CHECKING:
    from regrasp.models.model import Model

JOB = "watch"
MOTION = "motion"
MOST_TIMELINES = 30
SURE = 0.8
"""A less confident guess at a failure does not keep a cycle out of the comparison."""
COMPARE_SERVICE = service.COMPARE_SERVICE
"""The entry point registers the steps that this module names."""


@dataclass(frozen=True)
class FleetSummary:
    cycles: int
    most_urgent: list[Alert]


CYCLES = Table(
    "cycles",
    [
        EPISODE_ID,
        ("measure", TEXT, "What was measured of the cycle."),
        ("channel", TEXT, "The channel that it was measured on, if any."),
        ("value", NUMBER, "The measure. Of the measure motion, the step of its values in seconds."),
        ("values", pa.list_(NUMBER), "Of the measure motion, the channel over the cycle."),
    ],
    "Each episode's motion and measures.",
    released=False,
)
ALERTS = Table(
    "alerts",
    [
        ("kind", TEXT, "What is changing."),
        ("robot", TEXT, "The robot in which it is changing."),
        LOG_NAME,
        ("channel", TEXT, "The channel that shows it, if one does."),
        ("value", NUMBER, "The measure that the message quotes."),
        ("message", TEXT, "What has changed, and by how much."),
        EPISODE_ID,
        LOG_ID,
    ],
    "What is changing in which robot.",
    released=False,
)
FLEET_SUMMARY = Summary("fleet_summary", FleetSummary)
FLEET_PAGE = Page("page", "fleet.html")
CHAMPION = Source("champion", lambda run: history_of(run.folder).champion)
# The champion's name stands for what is loaded from there.
HOME = Source("home", lambda run: run.folder.home, not_in_the_key)


def _measure(task: LogTask[None]) -> None:
    from regrasp_fleet.measures import measure

    log, media = task.log(), task.rows(MEDIA)
    feet = feet_of(log)
    rows: list[dict[str, object]] = []
    for episode in task.episodes():
        frames = partial(frames_between, media, start_ns=episode.start_ns, end_ns=episode.end_ns)
        motion, measures = measure(log, episode, frames, feet)
        own = [(*key, value, None) for key, value in measures.items()]
        if motion:
            courses = zip(motion.channels, motion.values.T, strict=True)
            own += [(MOTION, channel, motion.step_s, values) for channel, values in courses]
        names = CYCLES.schema.names[1:]
        rows += [dict(zip(names, (episode.episode_id, *row), strict=True)) for row in own]
    task.write(CYCLES, rows)


MEASURE_CYCLES = Step(
    "fleet.cycles",
    version=1,
    asset="cycles",
    description="Each episode as a cycle: its motion, and measures of wear, heat and vibration.",
    reads=(LOG, EPISODES, MEDIA),
    writes=(CYCLES,),
    work=_measure,
    job=JOB,
)


def _load_champion(task: DatasetTask[Profile]) -> "Model":
    home = task.get(HOME)
    return open_registry(home).load(find_model(home, str(task.get(CHAMPION))))


def _count_alarms(task: LogTask[Profile]) -> None:
    log = task.log()
    if not task.settings.logs.as_stored:
        task.prepared.require_unconverted(log.name, as_records(task.rows(FINDINGS), Finding))
    start_ns, end_ns = log.span_ns
    frames = partial(frames_between, task.rows(MEDIA), start_ns=start_ns, end_ns=end_ns)
    stored = partial(read_embeddings, task.lake, task.files)
    alarms = task.prepared.predict(replace(log, frames=frames), stored).alarms
    rows = [
        {"episode_id": episode.episode_id, "measure": ALARMS, "channel": ""}
        | {"value": sum(episode.start_ns <= alarm.time_ns <= episode.end_ns for alarm in alarms)}
        for episode in task.episodes()
    ]
    task.write(CYCLES, rows)


COUNT_ALARMS = Step(
    "fleet.alarms",
    version=1,
    asset="champion_alarms",
    description="How many alarms the champion raises in each cycle.",
    reads=(LOG, EPISODES, MEDIA, EMBEDDINGS, FINDINGS.of("ingest.decode"), CHAMPION, HOME),
    writes=(CYCLES,),
    settings=profile_keys("logs.as_stored"),
    select=lambda task: dict.fromkeys(task.log_ids if task.get(CHAMPION) else ()),
    prepare=_load_champion,
    work=_count_alarms,
    job=JOB,
)


def _compare(task: DatasetTask[Profile]) -> None:
    """Quarantined episodes are left out: a sensor's defect is no wear. Nor is a clip a cycle."""
    from regrasp_fleet.compare import compare
    from regrasp_fleet.page import most_urgent_first, render_fleet

    name, quarantined = task.get(PROFILE_NAME), task.get(VERDICT).quarantined
    in_force = labels_in_force(task.rows(LABELS), task.rows(EPISODES))
    kept = {
        episode: labels
        for episode, labels in in_force.items()
        if episode.episode_id not in quarantined and not is_of_clip(labels)
    }
    cycles = list(_cycles(task.rows(CYCLES), kept, name))
    found = compare(cycles, task.settings.fleet)
    found.alerts = most_urgent_first(found.alerts, cycles)
    task.write(ALERTS, group_by(found.alerts, lambda alert: alert.log_id))
    task.put(FLEET_SUMMARY, FleetSummary(len(cycles), found.alerts))
    labels = {episode.episode_id: list(own) for episode, own in in_force.items()}
    timelines = dict(_timelines(task, in_force, found.alerts))
    idle, champion = task.settings.model.idle_phases, task.get(CHAMPION)
    page = render_fleet(name, cycles, labels, found, timelines, idle, champion)
    stored.write_whole(task.page(FLEET_PAGE), page.encode())


COMPARE_CYCLES = DatasetStep(
    "fleet.alerts",
    version=2,
    asset="fleet",
    description="Late steps, strayed paths, wear, limps, heat and vibration, robot by robot.",
    reads=(CYCLES, VERDICT, LABELS, EPISODES, LOG, MEDIA, CHAMPION, PROFILE_NAME),
    writes=(ALERTS, FLEET_SUMMARY, FLEET_PAGE),
    settings=profile_keys("fleet", "streams", "model.idle_phases"),
    work=_compare,
    job=JOB,
)


def _cycles(
    table: pa.Table, episodes: Mapping[Episode, Sequence[Label]], default_robot: str
) -> Iterator[Cycle]:
    rows = defaultdict(list)
    for row, values in zip(table.drop_columns("values").to_pylist(), table["values"], strict=True):
        rows[row["episode_id"]].append((row, values))
    for episode, labels in episodes.items():
        own, said = rows[episode.episode_id], {label.kind: label.value for label in labels}
        measures = {
            (row["measure"], row["channel"]): row["value"]
            for row, _ in own
            if row["measure"] != MOTION
        }
        robot = said.get("robot", default_robot)
        program = f"{said.get('program')} {said.get('payload')}"
        is_good = not any(map(_says_failed, labels))
        yield Cycle(episode, robot, program, is_good, _motion_in(own), measures)


def _motion_in(rows: Sequence[tuple[dict[str, Any], pa.ListScalar]]) -> Trajectory | None:
    """A motion has a row for each channel, whose `value` is the time between its `values`."""
    moving = [(row, values) for row, values in rows if row["measure"] == MOTION]
    if not moving:
        return None
    steps = np.column_stack([values.values.to_numpy() for _, values in moving])
    channels, step_s = tuple(row["channel"] for row, _ in moving), moving[0][0]["value"]
    return Trajectory(channels, steps, step_s) if len(steps) > 1 else None


def _says_failed(label: Label) -> bool:
    is_lost = (label.kind, label.value) == ("outcome", "failure") and label.source != "rule"
    return (is_failure(label) or is_lost) and label.confidence >= SURE


def _timelines(
    task: DatasetTask[Profile], in_force: InForce, alerts: Sequence[Alert]
) -> Iterator[tuple[str, Timeline]]:
    marks = defaultdict(list)
    for alert in alerts:
        stream, _, channel = alert.channel.partition(":")
        marks[alert.episode_id].append(
            Finding(alert.kind, "warning", f"{channel} {alert.message}", stream)
        )
    episodes = {episode.episode_id: episode for episode in in_force}
    for episode_id, findings in list(marks.items())[:MOST_TIMELINES]:
        episode = episodes[episode_id]
        files = task.files(episode.log_id)
        [footage] = read_footage(task.lake, files, task.settings, [(episode, findings)])
        yield episode_id, make_timeline(episode, in_force[episode], findings, footage)

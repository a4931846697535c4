"""Measure each new cycle, compare them all, and keep the alerts as a table and a page."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from regrasp.core.errors import UsageError
from regrasp.core.feet import feet_of
from regrasp.core.labels.kinds import is_failure
from regrasp.core.progress import activity
from regrasp.core.records import Episode, Finding, Label
from regrasp.flow.check import last_checked
from regrasp.flow.curated import Current
from regrasp.flow.state import State
from regrasp.flow.work import Job, Step, is_due, run_step, same_inputs
from regrasp.profile.schema import Profile
from regrasp.registry.history import history_of
from regrasp.registry.lookup import find_model, open_registry
from regrasp.report.timeline import Timeline, make_timeline, read_footage
from regrasp.storage import stored
from regrasp.storage.files import LogWriter, read_files
from regrasp.storage.media import frames_between
from regrasp.storage.rows import read_episodes
from regrasp.storage.tables import CYCLES
from regrasp_fleet.compare import compare
from regrasp_fleet.cycles import Alert, Cycle, Trajectory
from regrasp_fleet.measures import measure
from regrasp_fleet.page import ALARMS, most_urgent_first, render_fleet

if TYPE_CHECKING:
    from regrasp.models.model import Model

MEASURE = Step(
    "cycles", version=1, activity="Measuring cycles", upstream=("ingest", "split", "redact")
)
WATCH = Step("alarms", version=1, activity="Replaying the champion", upstream=MEASURE.upstream)
ALERTS = Step("alerts", version=1, activity="Storing alerts", on_ray=False)
PAGE_FILE = "fleet.html"
MOTION = "motion"
MOST_TIMELINES = 30
SURE = 0.8
"""A less confident guess at a failure does not keep a cycle out of the comparison."""


@dataclass(frozen=True)
class FleetSurvey:
    cycles: int
    alerts: list[Alert]
    page: Path


def survey_fleet(state: State) -> FleetSurvey:
    """Quarantined episodes are left out: a sensor's defect is no wear."""
    folder, profile = state.folder, state.profile
    if (checked := last_checked(folder)) is None:
        raise UsageError(f"{folder.name}: has not been checked yet. Use `regrasp run` first.")
    log_ids = state.passed("check")
    run_step(state, MEASURE, same_inputs(log_ids, profile.roles), partial(_measure, profile))
    champion = _watch(state, log_ids)
    current = Current.of(state, "check")
    with activity("Comparing cycles"):
        episodes = [each for each in current.episodes if each.episode_id not in checked.quarantined]
        cycles = list(_cycles(current, episodes))
        found = compare(cycles, profile.fleet)
    found.alerts = most_urgent_first(found.alerts, cycles)
    by_log = defaultdict(list)
    for alert in found.alerts:
        by_log[alert.log_id].append(alert)
    run_step(state, ALERTS, by_log, _store_alerts)
    timelines = dict(_timelines(current, found.alerts))
    idle = profile.model.idle_phases
    page = render_fleet(folder.name, cycles, current.labels, found, timelines, idle, champion)
    stored.write_whole(folder.reports / PAGE_FILE, page.encode())
    return FleetSurvey(len(cycles), found.alerts, folder.reports / PAGE_FILE)


def stored_alerts(state: State) -> pa.Table:
    return state.read("alerts", list(state.logs))


def _measure(profile: Profile, job: Job, writer: LogWriter) -> None:
    log, media = job.stored_log(profile), read_files(job.lake, "media", job.files)
    feet = feet_of(log)
    rows: list[dict[str, object]] = []
    for episode in read_episodes(job.lake, job.files):
        frames = partial(frames_between, media, start_ns=episode.start_ns, end_ns=episode.end_ns)
        motion, measures = measure(log, episode, frames, feet)
        own = [(*key, value, None) for key, value in measures.items()]
        if motion:
            courses = zip(motion.channels, motion.values.T, strict=True)
            own += [(MOTION, channel, motion.step_s, values) for channel, values in courses]
        rows += [
            dict(zip(CYCLES.names, (episode.log_id, episode.episode_id, *x), strict=True))
            for x in own
        ]
    writer.write("cycles", pa.Table.from_pylist(rows, CYCLES))


def _watch(state: State, log_ids: Sequence[str]) -> str | None:
    """Count the champion's alarms in each cycle, and return its name."""
    home = state.folder.home
    champion = history_of(state.folder).champion
    inputs = same_inputs(log_ids if champion else (), champion)
    is_needed = champion and is_due(state, WATCH, inputs)
    model = open_registry(home).load(find_model(home, champion)) if champion and is_needed else None
    run_step(state, WATCH, inputs, partial(_count_alarms, state.profile, model))
    return champion


def _count_alarms(profile: Profile, model: "Model | None", job: Job, writer: LogWriter) -> None:
    log, media = job.stored_log(profile), read_files(job.lake, "media", job.files)
    frames = partial(frames_between, media, start_ns=log.span_ns[0], end_ns=log.span_ns[1])
    alarms = model.predict(replace(log, frames=frames)).alarms if model else ()
    rows = [
        {"log_id": each.log_id, "episode_id": each.episode_id, "measure": ALARMS, "channel": ""}
        | {"value": sum(each.start_ns <= alarm.time_ns <= each.end_ns for alarm in alarms)}
        for each in read_episodes(job.lake, job.files)
    ]
    writer.write("cycles", pa.Table.from_pylist(rows, CYCLES))


def _cycles(current: Current, episodes: Sequence[Episode]) -> Iterator[Cycle]:
    state = current.state
    table = state.read("cycles", state.passed("check"))
    rows = defaultdict(list)
    for row, values in zip(table.drop_columns("values").to_pylist(), table["values"], strict=True):
        rows[row["episode_id"]].append((row, values))
    for episode in episodes:
        labels, own = current.labels[episode.episode_id], rows[episode.episode_id]
        said = {each.kind: each.value for each in labels}
        measures = {
            (row["measure"], row["channel"]): row["value"]
            for row, _ in own
            if row["measure"] != MOTION
        }
        robot = said.get("robot", state.folder.name)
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


def _store_alerts(job: Job, writer: LogWriter) -> None:
    writer.write_records("alerts", job.inputs)


def _timelines(current: Current, alerts: Sequence[Alert]) -> Iterator[tuple[str, Timeline]]:
    state, marks = current.state, defaultdict(list)
    for alert in alerts:
        stream, _, channel = alert.channel.partition(":")
        marks[alert.episode_id].append(
            Finding(alert.kind, "warning", f"{channel} {alert.message}", stream)
        )
    episodes = {each.episode_id: each for each in current.episodes}
    for episode_id, findings in list(marks.items())[:MOST_TIMELINES]:
        episode = episodes[episode_id]
        files = state.ledger.files(episode.log_id)
        [footage] = read_footage(state.folder.lake, files, state.profile, [(episode, findings)])
        yield episode_id, make_timeline(episode, current.labels[episode_id], findings, footage)

"""Small logs with known content, and the tables that the steps before would make of them."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from regrasp.check.log_checks import check_log
from regrasp.core import schemas
from regrasp.core.records import Episode, Log
from regrasp.core.roles import Role
from regrasp.core.schemas import FIGURES
from regrasp.profile.schema import Profile

START_NS = 1_750_000_000 * 10**9
DAY_NS = 86_400 * 10**9
JOINTS = ("shoulder", "elbow", "wrist")
NO_PROFILE = Profile()


def at(seconds, day=0):
    return START_NS + day * DAY_NS + round(seconds * 1e9)


def stream(seconds, columns, day=0):
    time_ns = np.round(np.asarray(seconds) * 1e9).astype(np.int64) + at(0, day)
    return pa.table({"log_time_ns": time_ns, "stamp_ns": time_ns, **columns})


def arm_log(seed=0, *, day=0, seconds=10.0, rest=None, noise=1.0, name=None):
    """An arm that waves, with a wrist sensor and a camera. During `rest` it is exactly still."""
    rng = np.random.default_rng(seed)
    phase = rng.uniform(0, 6, len(JOINTS))

    def motion(rate_hz):
        now = np.arange(0, seconds, 1 / rate_hz)
        start, end = rest or (0, 0)
        return now, now - np.clip(now - start, 0, end - start), (now < start) | (now >= end)

    now, progress, moving = motion(100)
    joints = {}
    for index, joint in enumerate(JOINTS):
        joints[f"position.{joint}"] = np.sin(progress + phase[index]) + 0.3 * index
        joints[f"velocity.{joint}"] = np.cos(progress + phase[index]) * moving
    streams = {"/joint_states": stream(now, joints, day)}
    now, progress, _ = motion(200)
    wrench = {
        f"wrench.force.{axis}": index
        + 3 * np.sin(progress / 2)
        + rng.normal(0, 0.05 * noise, len(now))
        for index, axis in enumerate("xyz")
    }
    streams["/wrench"] = stream(now, wrench, day)
    now, progress, moving = motion(30)
    camera = {
        "width": np.full(len(now), 64),
        "height": np.full(len(now), 48),
        "brightness": 0.5 + 0.05 * np.sin(progress),
        "contrast": 0.2 + 0.02 * np.cos(progress),
        "motion": np.where(now > 0, moving * (0.02 + 0.005 * np.sin(3 * progress)), np.nan),
    }
    streams["/camera/image"] = stream(now, camera, day)
    roles = {"/joint_states": Role.JOINTS, "/wrench": Role.WRENCH, "/camera/image": Role.RGB}
    types = {"/joint_states": "sensor_msgs/msg/JointState", "/wrench": "", "/camera/image": ""}
    return Log(name or f"run_{day}_{seed}.mcap", "mcap", streams, types, roles)


def with_stream(log, name, table, role=None, type=""):
    return replace(
        log,
        streams={**log.streams, name: table},
        roles={**log.roles, name: role or log.roles[name]},
        types={name: type, **log.types},
    )


def during(log, name, start, end):
    seconds = (log.times(name) - log.span_ns[0]) / 1e9
    return (seconds >= start) & (seconds < end)


def edit(log, name, channels, change, start=0, end=np.inf):
    """The log with `change` applied to some channels' values within a span of seconds."""
    table, rows = log.streams[name], during(log, name, start, end)
    for channel in channels:
        values = table[channel].to_numpy().copy()
        values[rows] = change(values[rows])
        table = table.set_column(table.column_names.index(channel), channel, pa.array(values))
    return with_stream(log, name, table)


def drop(log, name, start, end):
    return with_stream(log, name, log.streams[name].filter(~during(log, name, start, end)))


def whole_episode(log, split="train", group=None):
    return Episode(f"{log.name}#0", log.name, log.name, *log.span_ns, group or log.name, split)


def findings_of(log, labels=(), profile=NO_PROFILE, episodes=None):
    return list(check_log(log, episodes or [whole_episode(log)], labels, profile).findings)


def curate(logs, labels=None, profile=NO_PROFILE, episodes=None):
    """What the flow hands to `judge`. A log's id is its name, and labels are given by it."""
    episodes = episodes or [whole_episode(log) for log in logs]
    rows = {"logs": [], "streams": [], "labels": [], "findings": []}
    figures = [FIGURES.empty_table()]
    for log in logs:
        own = [episode for episode in episodes if episode.log_id == log.name]
        stated = (labels or {}).get(log.name, [])
        checked = check_log(log, own, stated, profile)
        figures.append(checked.figures)
        ids = {"log_id": log.name, "log": log.name}
        span = dict(zip(("start_ns", "end_ns"), log.span_ns, strict=True))
        rows["logs"].append(ids | span | {"format": log.format})
        rows["findings"] += [ids | vars(finding) for finding in (*log.warnings, *checked.findings)]
        rows["streams"] += [
            ids
            | span
            | {"stream": name, "role": log.roles[name], "count": len(table)}
            | {"type": log.types[name], "channels": log.channels(name)}
            for name, table in log.streams.items()
        ]
        for episode in own:
            for label in stated:
                given = {key: value for key, value in vars(label).items() if value is not None}
                row = vars(episode) | given
                if row["start_ns"] <= episode.end_ns and row["end_ns"] >= episode.start_ns:
                    rows["labels"].append(row)
    return schemas.Curated(
        logs=pa.Table.from_pylist(rows["logs"], schemas.LOGS),
        streams=pa.Table.from_pylist(rows["streams"], schemas.STREAMS),
        episodes=pa.Table.from_pylist([vars(episode) for episode in episodes], schemas.EPISODES),
        labels=pa.Table.from_pylist(rows["labels"], schemas.LABELS),
        findings=pa.Table.from_pylist(rows["findings"], schemas.FINDINGS),
        figures=pa.concat_tables(figures),
    )


def only(findings, kind, stream=None):
    """The one finding that there is, which must be of this kind and stream."""
    assert [(finding.kind, finding.stream) for finding in findings] == [(kind, stream)]
    return findings[0]


def assert_span(finding, start, end):
    assert abs(finding.start_ns - at(start)) < 50e6
    assert abs(finding.end_ns - at(end)) < 50e6

"""A generated arm that jams or drops its load. Backing off cures a jam, and nothing a drop."""

import numpy as np
import pyarrow as pa

from regrasp.align.grid import hold_signals
from regrasp.core.labels.precedence import clip
from regrasp.core.records import LOG_TIME, STAMP, Episode, Example, Label, Log
from regrasp.core.roles import Role
from regrasp.profile.schema import Profile
from regrasp_runtime.manifest import Identity

S = 10**9
COMMAND = "/command:position.z"
PROFILE = Profile.model_validate({"align": {"rate_hz": 20}, "model": {"commands": [COMMAND]}})
IDENTITY = Identity("arm/1", "arm@1", "d" * 64)
CAUSES = (None, "jam", None, "drop")
ROLES = {"/wrench": Role.WRENCH, "/tactile": Role.TACTILE, "/command": Role.COMMAND}
LIFTED_M = {"back_off": 0.1, "push": -0.05}


def log_of(index, cause, onset_s=4.0, recovery=None):
    """A recovery starts 0.5 s after the onset, and takes a second."""
    random = np.random.default_rng(index)
    t = np.sort(random.uniform(0, 8, 600))
    lasts = (t > onset_s) & ~((recovery == "back_off") & (cause == "jam") & (t > onset_s + 1))
    columns = {
        "/wrench": {
            "force.z": 5
            + np.sin(t)
            + random.normal(0, 0.1, len(t))
            + 25 * lasts * (cause == "jam"),
            "force.x": random.normal(0, 0.1, len(t))
            + 40 * np.sin(90 * t) * lasts * (cause == "rattle"),
        },
        "/tactile": {"left": 20 + random.normal(0, 0.3, len(t)) - 18 * lasts * (cause == "drop")},
        "/command": {"position.z": LIFTED_M.get(recovery, 0) * np.clip(t - onset_s - 0.5, 0, 1)},
    }
    times = dict.fromkeys((LOG_TIME, STAMP), (t * S).astype(np.int64))
    tables = {stream: pa.table(times | each) for stream, each in columns.items()}
    return Log(f"run-{index}", "mcap", tables, {}, ROLES)


def example(index):
    cause, onset_s = CAUSES[index // 6 % 4], 2.5 + index % 7 / 2
    recovery = cause and ("push" if index % 3 == 0 else "back_off")
    log, worked = log_of(index, cause, onset_s, recovery), (cause, recovery) == ("jam", "back_off")
    outcome = "success" if worked or not cause else "failure"
    labels = [Label("outcome", outcome)]
    if cause:
        onset, start, end = (round((onset_s + later) * S) for later in (0, 0.5, 1.5))
        labels += [
            Label("failure", cause, onset, end if worked else 8 * S),
            Label("recovery", recovery, start, end),
            Label("recovery_outcome", outcome, end, end),
        ]
    episode = Episode(log.name, log.name, log.name, *log.span_ns, f"day-{index % 6}", "train")
    return Example(episode, hold_signals(log, PROFILE), clip(labels, *log.span_ns))


def messages_of(log):
    """Each message as the runtime takes it, in order of arrival."""
    rows = [(stream, row) for stream, table in log.streams.items() for row in table.to_pylist()]
    return [
        (stream, row[LOG_TIME], {name: row[name] for name in log.channels(stream)})
        for stream, row in sorted(rows, key=lambda each: each[1][LOG_TIME])
    ]

"""Tell readers of the lake what the checks decided."""

from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from regrasp.check.curated import refused_logs, with_reasons
from regrasp.check.verdict import Verdict
from regrasp.core.labels.columns import with_verdicts
from regrasp.core.roles import MOST_CHANNELS, Role
from regrasp.core.schemas import Curated
from regrasp.engine.task import DatasetTask
from regrasp.storage.published import (
    EPISODE_LABELS,
    EXTREMES,
    FINAL_FINDINGS,
    LABELLED_EPISODES,
    LOGS,
    QUARANTINE,
)
from regrasp.storage.rows import with_log_names

CHECKED_TABLES = (FINAL_FINDINGS, QUARANTINE, LOGS, LABELLED_EPISODES, EPISODE_LABELS, EXTREMES)
"""One step writes them all, so that they speak of the same logs and episodes."""


def publish_verdict(task: DatasetTask[Any], curated: Curated, verdict: Verdict) -> None:
    refused = refused_logs(task).rename_columns({"reason": "refused"})
    task.publish(LOGS, pa.concat_tables([curated.logs, refused], promote_options="default"))
    task.publish(LABELLED_EPISODES, with_verdicts(curated.episodes, curated.labels))
    task.publish(EPISODE_LABELS, curated.labels)
    task.publish(FINAL_FINDINGS, with_log_names(verdict.findings, curated.logs))
    task.publish(QUARANTINE, with_reasons(curated.episodes, verdict.quarantined))
    extremes = [_extremes(curated), _unmeasured_streams(curated)]
    task.publish(EXTREMES, pa.concat_tables(extremes, promote_options="default"))


def _extremes(curated: Curated) -> pa.Table:
    """Without a calibration that was sent before an episode, which the figures count with it."""
    measured = curated.figures.filter(pc.field("max").is_valid())
    owners = pc.index_in(measured["episode_id"], curated.episodes["episode_id"])
    start_ns, end_ns = (curated.episodes[name].take(owners) for name in ("start_ns", "end_ns"))
    at_ns = measured["max_ns"]
    measured = measured.filter(
        pc.and_(pc.greater_equal(at_ns, start_ns), pc.less_equal(at_ns, end_ns))
    )
    channels = pc.binary_join_element_wise(measured["stream"], measured["channel"], ":")
    return measured.drop_columns("channel").append_column("channel", channels)


def _unmeasured_streams(curated: Curated) -> pa.Table:
    """A row for each stream with channels that the checks do not measure."""
    channels = pc.list_value_length(pc.field("channels"))
    is_ignored = (pc.field("role") == Role.IGNORE.value) & (channels > 0)
    streams = curated.streams.filter(is_ignored | (channels > MOST_CHANNELS))
    names = pc.binary_join_element_wise(streams["stream"], "*", ":")
    return pa.table({"log_id": streams["log_id"], "channel": names})

"""Tell readers of the lake what the checks decided."""

from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from regrasp.check.curated import refused_logs, with_reasons
from regrasp.check.verdict import Verdict
from regrasp.core.labels.columns import with_log_names
from regrasp.core.roles import MOST_CHANNELS
from regrasp.core.schemas import Curated
from regrasp.engine.task import DatasetTask
from regrasp.storage.published import EXTREMES, FINAL_FINDINGS, LOGS, QUARANTINE

CHECKED_TABLES = (FINAL_FINDINGS, QUARANTINE, LOGS, EXTREMES)


def publish_verdict(task: DatasetTask[Any], curated: Curated, verdict: Verdict) -> None:
    refused = refused_logs(task).rename_columns({"reason": "refused"})
    task.publish(LOGS, pa.concat_tables([curated.logs, refused], promote_options="default"))
    task.publish(FINAL_FINDINGS, with_log_names(verdict.findings, curated.logs))
    task.publish(QUARANTINE, with_reasons(curated.episodes, verdict.quarantined))
    extremes = [_extremes(curated), _wide_streams(curated)]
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


def _wide_streams(curated: Curated) -> pa.Table:
    """A row for each stream that has more channels than were measured."""
    streams = curated.streams
    wide = streams.filter(pc.greater(pc.list_value_length(streams["channels"]), MOST_CHANNELS))
    return pa.table(
        {"log_id": wide["log_id"], "channel": pc.binary_join_element_wise(wide["stream"], "*", ":")}
    )

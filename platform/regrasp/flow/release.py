"""Release the episodes that passed their checks."""

import json
from collections.abc import Sequence

import pyarrow as pa

from regrasp.core.errors import RegraspError
from regrasp.flow.check import check, last_findings
from regrasp.flow.curated import curate
from regrasp.flow.episodes import settle_splits
from regrasp.flow.losses import report_losses
from regrasp.flow.missing import forget_the_gone
from regrasp.flow.names import StoredNames
from regrasp.flow.profiles import profile_text
from regrasp.flow.state import State
from regrasp.releases.publish import publish
from regrasp.storage.manifest import PARTS, RELEASED_TABLES
from regrasp.storage.release import Release
from regrasp.storage.rows import among, without


def make_release(state: State) -> Release:
    """The release of the profile's logs as they are now, which may be one that exists."""
    checked = check(state)
    curated = curate(state)
    report_losses(state, curated.logs)
    episodes = without(curated.episodes, "episode_id", checked.quarantined.keys())
    quarantined = among(curated.episodes, "episode_id", checked.quarantined.keys())
    reasons = [checked.quarantined[each] for each in quarantined["episode_id"].to_pylist()]
    if not len(episodes):
        raise RegraspError(
            f"{state.folder.name}: every episode is quarantined, so nothing is "
            f"released. `regrasp status` lists why. The first: {reasons[0]}"
        )
    logs = among(curated.logs, "log_id", episodes["log_id"])
    log_ids = logs["log_id"].to_pylist()
    parts = {
        "logs": _with_lineage(state, logs),
        "files": _files(state, log_ids),
        "episodes": episodes,
        "labels": among(curated.labels, "episode_id", episodes["episode_id"]),
        "findings": last_findings(state.folder),
        "quarantined": quarantined.append_column("reason", pa.array(reasons, pa.string())),
        "excluded": _refused(state),
    }
    aligned = state.ledger.receipts("align")
    channels = sorted({name for log_id in log_ids for name in aligned[log_id].details["channels"]})
    text = profile_text(state.folder.profile_file)
    suites = {suite.name: suite.passed for suite in checked.suites if suite.expectations}
    settle_splits(state.folder)
    forget_the_gone(state.folder)
    return publish(state.folder, parts, text, channels, checked.failed_checks, suites)


def _refused(state: State) -> pa.Table:
    """The logs that were set aside. An erased one is not named, though its file may still exist."""
    log_ids = {arrival.source.name: arrival.log_id or None for arrival in state.arrivals}
    names = StoredNames(state)
    rows = [
        {
            "log_id": log_ids[each.name],
            "log": names.of(each.name),
            "reason": names.within(each.reason, each.name),
        }
        for each in state.refusals()
        if not each.is_erasure
    ]
    return pa.Table.from_pylist(rows, PARTS["excluded"])


def _with_lineage(state: State, logs: pa.Table) -> pa.Table:
    """Each log with where it lay, and the clock corrections and de-identification applied."""
    rows = []
    for log in logs.to_pylist():
        source = state.logs[log["log_id"]].source
        receipts = state.ledger.of_log(log["log_id"])
        redaction = receipts["redact"].details if "redact" in receipts else {}
        lineage = {
            "clocks": receipts["align"].details["lineage"],
            "privacy": redaction.get("lineage", []),
        }
        origin = {"raw_files": [str(file) for file in source.files], "raw_part": source.part}
        rows.append(log | origin | {"lineage": json.dumps(lineage, sort_keys=True)})
    return pa.Table.from_pylist(rows, PARTS["logs"])


def _files(state: State, log_ids: Sequence[str]) -> pa.Table:
    rows = [
        {"log_id": log_id, **vars(file)}
        for log_id in log_ids
        for file in state.ledger.files(log_id)
        if file.table in RELEASED_TABLES
    ]
    return pa.Table.from_pylist(rows, PARTS["files"])

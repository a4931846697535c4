"""Release the episodes that passed their checks."""

import json
from collections.abc import Sequence

import pyarrow as pa

from regrasp.errors import RegraspError
from regrasp.flow.check import check, last_findings
from regrasp.flow.curated import curate
from regrasp.flow.episodes import settle_splits
from regrasp.flow.missing import report_loss
from regrasp.flow.names import StoredNames
from regrasp.flow.profiles import profile_text
from regrasp.flow.recordings import twins_of
from regrasp.flow.state import Refusal, State
from regrasp.labels.words import NO_FAILURE, is_no_value
from regrasp.lake.manifest import PARTS, RELEASED_TABLES
from regrasp.lake.publish import publish
from regrasp.lake.release import Release, newest_release
from regrasp.lake.rows import among, without
from regrasp.lake.tombstones import HOLDS_ERASED

VITAL_KINDS = ("failure", "outcome", "phase", "group", "split")


def make_release(state: State) -> Release:
    """The release of the profile's logs as they are now, which may be one that exists."""
    checked = check(state)
    curated = curate(state)
    _report_losses(state)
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
    return publish(state.folder, parts, text, channels, checked.failed_checks, suites)


def _report_losses(state: State) -> None:
    """Of the newest release's logs, those still there that cannot be read or lost their labels."""
    release = newest_release(state.folder)
    if release is None:
        return
    names = set(release.part("logs")["log"].to_pylist())
    most_missing = state.profile.flow.most_missing
    stored_name = StoredNames(state).of
    refusals = (each.name for each in state.refusals() if not _is_erased(each))
    refused = [name for name in refusals if name in names or stored_name(name) in names]
    report_loss(
        state.folder, f"of {release.pin} are now refused", refused, len(names), most_missing
    )
    # A change under [labels] is a person's doing.
    if state.profile.labels == release.profile.labels:
        _report_lost_labels(state, release)


def _report_lost_labels(state: State, release: Release) -> None:
    """Kind by kind, since the logs' own columns may still label what a lost file did."""
    present, twins = set(state.passed("check")), twins_of(state)
    before = _logs_by_kind(state, release.part("labels"), but=[NO_FAILURE])
    now = _logs_by_kind(state, state.read("labels", list(present)))
    labelled = len(set().union(*before.values()))
    for kind, had in before.items():
        saved_anew = {twin for log_id in had - present for twin in twins.get(log_id, ())}
        lost = [state.name_of(each) for each in ((had | saved_anew) & present) - now[kind]]
        # Failures are few, so the loss of them all would be a small share of the labelled logs.
        of = len(had) if kind == "failure" and not now[kind] else labelled
        what = f"that had `{kind}` labels in {release.pin} now have none"
        report_loss(state.folder, what, lost, of, state.profile.flow.most_missing)


def _logs_by_kind(state: State, labels: pa.Table, but: Sequence[str] = ()) -> dict[str, set[str]]:
    imported = without(among(labels, "source", ["import"]), "value", but)
    logs: dict[str, set[str]] = {kind: set() for kind in VITAL_KINDS}
    values = imported.group_by(["kind", "value"]).aggregate([("log_id", "distinct")])
    for row in among(values, "kind", VITAL_KINDS).to_pylist():
        if not is_no_value(row["kind"], row["value"], state.profile.labels):
            logs[row["kind"]].update(row["log_id_distinct"])
    return logs


def _is_erased(refusal: Refusal) -> bool:
    return refusal.reason.startswith(HOLDS_ERASED)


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
        if not _is_erased(each)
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

"""What the newest release had, and the next one would lack."""

from collections.abc import Iterable

import pyarrow as pa

from regrasp.core.labels.kinds import NO_FAILURE
from regrasp.flow.missing import gone_since_release, report_loss
from regrasp.flow.names import StoredNames
from regrasp.flow.recordings import twins_of
from regrasp.flow.state import State
from regrasp.profile.labels import LabelSettings
from regrasp.profile.vocabulary import is_no_value
from regrasp.storage.release import Release, newest_release
from regrasp.storage.rows import among, without

VITAL_KINDS = ("failure", "outcome", "phase", "group", "split")
CLEAN = f"failure,{NO_FAILURE}"
CUT_SHORT = 0.9
"""A log that was saved anew has lost rows if it lasts less than this share of what it did."""


def report_losses(state: State, logs: pa.Table) -> None:
    """Note each kind of loss, and stop the run if they are too many."""
    release = newest_release(state.folder)
    if release is None:
        return
    _report_lost_logs(state, release, logs)
    # Taking a source of labels out of the profile is a person's doing.
    if _sources(release.profile.labels) <= _sources(state.profile.labels):
        _report_lost_labels(state, release)


def _report_lost_logs(state: State, release: Release, logs: pa.Table) -> None:
    """The kinds add up, also over runs that released nothing."""
    earlier, stored_name = release.part("logs"), StoredNames(state).of
    before = {row["log"]: row["end_ns"] - row["start_ns"] for row in earlier.to_pylist()}
    held = set(among(earlier, "log_id", state.logs.keys())["log"].to_pylist())
    gone = (name for name in gone_since_release(state.folder) if stored_name(name) not in held)

    def released(names: Iterable[str]) -> list[str]:
        return [name for name in names if name in before or stored_name(name) in before]

    losses = {
        "gone": released(gone),
        "now refused": released(x.name for x in state.refusals() if not x.is_erasure),
        "cut short": [
            state.name_of(row["log_id"])
            for row in logs.to_pylist()
            if row["end_ns"] - row["start_ns"] < CUT_SHORT * before.get(row["log"], 0)
        ],
    }
    kinds = " or ".join(kind for kind, names in losses.items() if names)
    lost = sorted(set().union(*losses.values()))
    most_missing = state.profile.flow.most_missing
    report_loss(state.folder, f"of {release.pin} are {kinds}", lost, len(before), most_missing)


def _sources(settings: LabelSettings) -> set[object]:
    return {settings.file, settings.folder, *settings.answer_columns, *settings.columns, None}


def _report_lost_labels(state: State, release: Release) -> None:
    """Kind by kind, since the logs' own columns may still label what a lost file did."""
    present, twins = set(state.passed("check")), twins_of(state)
    labels = release.part("labels")
    before = _logs_by_kind(state, without(labels, "value", [NO_FAILURE]))
    now = _logs_by_kind(state, state.read("labels", list(present)))
    before[CLEAN] = _logs_by_kind(state, among(labels, "value", [NO_FAILURE]))["failure"]
    now[CLEAN] = now["failure"] | now["outcome"]
    labelled = len(set().union(*before.values()))
    for kind, had in before.items():
        saved_anew = {twin for log_id in had - present for twin in twins.get(log_id, ())}
        lost = [state.name_of(each) for each in ((had | saved_anew) & present) - now[kind]]
        # Failures are few, so the loss of them all would be a small share of the labelled logs.
        of = len(had) if kind == "failure" and not now[kind] else labelled
        what = f"that had `{kind}` labels in {release.pin} now have none"
        report_loss(state.folder, what, lost, of, state.profile.flow.most_missing)


def _logs_by_kind(state: State, labels: pa.Table) -> dict[str, set[str]]:
    imported = among(labels, "source", ["import"])
    logs: dict[str, set[str]] = {kind: set() for kind in VITAL_KINDS}
    values = imported.group_by(["kind", "value"]).aggregate([("log_id", "distinct")])
    for row in among(values, "kind", VITAL_KINDS).to_pylist():
        if not is_no_value(row["kind"], row["value"], state.profile.labels):
            logs[row["kind"]].update(row["log_id_distinct"])
    return logs

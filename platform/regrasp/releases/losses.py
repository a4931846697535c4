"""What the newest release had, and the next one would lack."""

from collections.abc import Iterable

import pyarrow as pa

from regrasp.check.curated import refusals_of
from regrasp.core.labels.kinds import NO_FAILURE
from regrasp.engine.data import FOLDER
from regrasp.engine.task import DatasetTask
from regrasp.ingest.bans import HOLDS_ERASED
from regrasp.ingest.copies.step import COPIES
from regrasp.ingest.missing import gone_since_release, report_loss
from regrasp.ingest.stored_names import StoredNames
from regrasp.profile.labels import LabelSettings
from regrasp.profile.schema import Profile
from regrasp.profile.vocabulary import is_no_value
from regrasp.storage.release import Release, newest_release
from regrasp.storage.rows import among, without
from regrasp.storage.tables import LABELS

VITAL_KINDS = ("failure", "outcome", "phase", "group", "split")
CLEAN = f"failure,{NO_FAILURE}"
CUT_SHORT = 0.9
"""A log that was saved anew has lost rows if it lasts less than this share of what it did."""


def report_losses(task: DatasetTask[Profile], logs: pa.Table) -> None:
    """Note each kind of loss, and stop the run if they are too many."""
    release = newest_release(task.get(FOLDER))
    if release is None:
        return
    _report_lost_logs(task, release, logs)
    # Taking a source of labels out of the profile is a person's doing.
    if _sources(release.profile.labels) <= _sources(task.settings.labels):
        _report_lost_labels(task, release)


def _report_lost_logs(task: DatasetTask[Profile], release: Release, logs: pa.Table) -> None:
    """The kinds add up, also over runs that released nothing."""
    earlier, stored_name = release.part("logs"), StoredNames(task).of
    before = {row["log"]: row["end_ns"] - row["start_ns"] for row in earlier.to_pylist()}
    held = set(among(earlier, "log_id", task.intake.logs.keys())["log"].to_pylist())
    gone = (name for name in gone_since_release(task.get(FOLDER)) if stored_name(name) not in held)

    def released(names: Iterable[str]) -> list[str]:
        return [name for name in names if name in before or stored_name(name) in before]

    losses = {
        "gone": released(gone),
        "now refused": released(
            log.name for log in refusals_of(task) if not log.reason.startswith(HOLDS_ERASED)
        ),
        "cut short": [
            task.intake.name_of(row["log_id"])
            for row in logs.to_pylist()
            if row["end_ns"] - row["start_ns"] < CUT_SHORT * before.get(row["log"], 0)
        ],
    }
    kinds = " or ".join(kind for kind, names in losses.items() if names)
    lost = sorted(set().union(*losses.values()))
    most_missing = task.settings.flow.most_missing
    report_loss(task.get(FOLDER), f"of {release.pin} are {kinds}", lost, len(before), most_missing)


def _sources(settings: LabelSettings) -> set[object]:
    return {settings.file, settings.folder, *settings.answer_columns, *settings.columns, None}


def _report_lost_labels(task: DatasetTask[Profile], release: Release) -> None:
    """Kind by kind, since the logs' own columns may still label what a lost file did."""
    present, twins = set(task.log_ids), task.get(COPIES).twins
    labels = release.part("labels")
    before = _logs_by_kind(task, without(labels, "value", [NO_FAILURE]))
    now = _logs_by_kind(task, task.rows(LABELS))
    before[CLEAN] = _logs_by_kind(task, among(labels, "value", [NO_FAILURE]))["failure"]
    now[CLEAN] = now["failure"] | now["outcome"]
    labelled = len(set().union(*before.values()))
    for kind, had in before.items():
        saved_anew = {twin for log_id in had - present for twin in twins.get(log_id, ())}
        lost = [
            task.intake.name_of(log_id) for log_id in ((had | saved_anew) & present) - now[kind]
        ]
        # Failures are few, so the loss of them all would be a small share of the labelled logs.
        of = len(had) if kind == "failure" and not now[kind] else labelled
        what = f"that had `{kind}` labels in {release.pin} now have none"
        report_loss(task.get(FOLDER), what, lost, of, task.settings.flow.most_missing)


def _logs_by_kind(task: DatasetTask[Profile], labels: pa.Table) -> dict[str, set[str]]:
    imported = among(labels, "source", ["import"])
    logs: dict[str, set[str]] = {kind: set() for kind in VITAL_KINDS}
    values = imported.group_by(["kind", "value"]).aggregate([("log_id", "distinct")])
    for row in among(values, "kind", VITAL_KINDS).to_pylist():
        if not is_no_value(row["kind"], row["value"], task.settings.labels):
            logs[row["kind"]].update(row["log_id_distinct"])
    return logs

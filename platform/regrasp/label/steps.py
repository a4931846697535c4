"""Label each log by the rules, and then decide which of all its labels are in force."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import groupby

import pyarrow as pa
import pyarrow.compute as pc

from regrasp.engine.data import LOG, RunContext, Source, Summary, not_in_the_key
from regrasp.engine.execution import hash_of
from regrasp.engine.step import DatasetStep, Step, profile_keys
from regrasp.engine.task import DatasetTask, LogTask
from regrasp.ingest.labels.origins import Origins
from regrasp.ingest.labels.step import ORIGINS
from regrasp.label.in_force import InForce, as_table, labels_in_force, marked
from regrasp.label.rules.apply import CustomRule, apply_rules, chosen_rules
from regrasp.label.rules.extension import FAILURE_SIGNS, RULES
from regrasp.label.rules.teleop import cleaned_commands
from regrasp.profile.schema import Profile
from regrasp.storage.label_history import LabelHistory, LogLabels
from regrasp.storage.published import MARKED_LABELS
from regrasp.storage.rows import among, without
from regrasp.storage.samples import write_tables
from regrasp.storage.tables import DERIVED, EPISODES, LABELS


def _custom_rules(run: RunContext) -> list[CustomRule]:
    return [CustomRule.load(run.folder.home.rules, name) for name in run.profile.rules.custom]


CUSTOM_RULES = Source("custom rules", _custom_rules, lambda rules: [rule.version for rule in rules])
LABELS_IN_FORCE = Summary("labels_in_force", pa.Table)
"""Rows of `schemas.LABELS`."""
DECIDED_FROM = Summary("labels_decided_from", dict[str, str])
"""The hash of each log's labels and episodes, when those in force were last decided."""
# It follows the labels in force, and never decides them.
HISTORY = Source("label history", lambda run: LabelHistory(run.folder), not_in_the_key)
PRECEDENCE_VERSION = 2


def _settings_of_rules(profile: Profile) -> Profile:
    """A mistake under [rules] is raised here once, and not for each log."""
    chosen_rules(profile.rules)
    limits = ("safety.max_force_n", "safety.max_speed_m_s", "safety.max_tilt_deg")
    return profile_keys("rules", "spatial.frame", "spatial.end_effector", *limits)(profile)


def _apply_rules(task: LogTask[Profile]) -> None:
    log, profile = task.log(), task.settings
    spans = [(episode.start_ns, episode.end_ns) for episode in task.episodes()]
    custom = (label for rule in task.get(CUSTOM_RULES) for label in rule.apply(log, spans))
    task.write(LABELS, [*apply_rules(log, spans, profile), *custom])
    write_tables(task.writer, DERIVED.name, cleaned_commands(log, profile.rules))


APPLY_RULES = Step(
    "label.rules",
    version=3,
    asset="rule_labels",
    description="What the robot's own topics and physical rules say, and its cleaned commands.",
    reads=(LOG, EPISODES, RULES, FAILURE_SIGNS, CUSTOM_RULES),
    writes=(LABELS, DERIVED),
    settings=_settings_of_rules,
    work=_apply_rules,
    blocking=True,
)


def _hashes_by_log(task: DatasetTask[None]) -> dict[str, str]:
    hashes: defaultdict[str, str] = defaultdict(lambda: str(PRECEDENCE_VERSION))
    for log_id, *_, row_hash in (*task.file_rows(LABELS), *task.file_rows(EPISODES)):
        hashes[log_id] = hash_of(hashes[log_id], row_hash)
    return dict(hashes)


def _by_log(in_force: InForce, origins: Origins) -> Iterator[tuple[str, LogLabels]]:
    for log_id, episodes in groupby(in_force, lambda episode: episode.log_id):
        labels = {episode.span_ns: in_force[episode] for episode in episodes}
        kinds = {label.kind for own in labels.values() for label in own if label.source == "import"}
        yield log_id, LogLabels(labels, origins.of_log(log_id, kinds))


def _apply_precedence(task: DatasetTask[None]) -> None:
    """Only the logs whose labels or episodes have changed are decided anew."""
    stated, episodes = task.rows(LABELS), task.rows(EPISODES)
    hashes, before = _hashes_by_log(task), task.previous(DECIDED_FROM) or {}
    kept = task.get(HISTORY).decided_from()
    same = [key for key in task.log_ids if hashes.get(key) == before.get(key, "") == kept.get(key)]
    changed = (without(rows, "log_id", same) for rows in (stated, episodes))
    decided = labels_in_force(*changed)
    by_log = _by_log(decided, task.get(ORIGINS))
    task.get(HISTORY).add((log_id, hashes[log_id], labels) for log_id, labels in by_log)
    in_force = as_table(decided)
    if same:
        in_force = pa.concat_tables(
            [among(task.previous(LABELS_IN_FORCE), "log_id", same), in_force]
        )
        in_force = in_force.take(
            pc.sort_indices(pc.index_in(in_force["log_id"], pa.array(task.log_ids)))
        )
    task.put(LABELS_IN_FORCE, in_force.combine_chunks())
    task.put(DECIDED_FROM, {log_id: hashes[log_id] for log_id in task.log_ids if log_id in hashes})
    task.publish(MARKED_LABELS, marked(stated, in_force))


APPLY_PRECEDENCE = DatasetStep(
    "label.precedence",
    version=PRECEDENCE_VERSION,
    asset="labels",
    description="The labels in force: for each kind, those of the most trusted source.",
    reads=(LABELS, EPISODES, ORIGINS, HISTORY),
    writes=(LABELS_IN_FORCE, DECIDED_FROM),
    publishes=(MARKED_LABELS,),
    work=_apply_precedence,
)

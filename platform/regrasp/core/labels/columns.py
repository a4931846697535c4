"""What the labels in force say, as columns of whole tables."""

from collections import defaultdict
from functools import cache

import pyarrow as pa
import pyarrow.compute as pc

from regrasp.core.labels.kinds import NO_FAILURE, is_failure
from regrasp.core.labels.truth import causes_of
from regrasp.core.records import Label, LabelSource

UNLABELLED = "unlabelled"
"""The `cause` of an episode of which nobody has said whether it failed."""
Statement = tuple[str, str, LabelSource, float]


def with_verdicts(episodes: pa.Table, labels: pa.Table) -> pa.Table:
    """Add `failed`, `cause` and `outcome`. Each episode's labels must be in order of time."""
    judging = labels.filter(pc.is_in(labels["kind"], pa.array(["failure", "outcome"])))
    facts = (judging[name].to_pylist() for name in ("kind", "value", "source", "confidence"))
    stated: defaultdict[str, list[Statement]] = defaultdict(list)
    for episode_id, *statement in zip(judging["episode_id"].to_pylist(), *facts, strict=True):
        stated[episode_id].append(tuple(statement))
    verdict = cache(_verdict)
    verdicts = [verdict(*stated[episode_id]) for episode_id in episodes["episode_id"].to_pylist()]
    columns = {"failed": pa.bool_(), "cause": pa.string(), "outcome": pa.string()}
    for place, (name, kind) in enumerate(columns.items()):
        episodes = episodes.append_column(name, pa.array([own[place] for own in verdicts], kind))
    return episodes


def _verdict(*statements: Statement) -> tuple[bool | None, str, str | None]:
    labels = [
        Label(kind, value, source=source, confidence=confidence)
        for kind, value, source, confidence in statements
    ]
    in_order = [label.value for label in labels if is_failure(label)]
    cause = next(iter(in_order or causes_of(labels)), None)
    outcomes = [label.value for label in labels if label.kind == "outcome"]
    failed = None if cause is None else cause != NO_FAILURE
    return failed, cause or UNLABELLED, outcomes[-1] if outcomes else None

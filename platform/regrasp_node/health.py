"""Whether the node can do its job, as ROS's diagnostics put it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import IntEnum

from regrasp.core.errors import name_some
from regrasp.core.spelling import topic_of
from regrasp_node.node import Node
from regrasp_node.recorder import Recorder


class Level(IntEnum):
    """Those of `diagnostic_msgs/DiagnosticStatus`."""

    OK = 0
    WARN = 1
    ERROR = 2


@dataclass(frozen=True)
class Health:
    level: Level
    message: str
    values: dict[str, str]


def health_of(
    node: Node, warnings: Iterable[str], counts: dict[str, object], errors: Iterable[str] = ()
) -> Health:
    """It is an error to be blind, since no alarm then means nothing."""
    errors = [*errors, *(_why_blind(node, stream) for stream in node.blind)]
    warnings = [*warnings, *_warnings_of(node)]
    level = Level.ERROR if errors else Level.WARN if warnings else Level.OK
    values = {
        **vars(node.identity),
        "mode": "shadow" if node.shadow else "active",
        "score": f"{node.model.runtime.score:.3f}",
        "threshold": f"{node.threshold:.3f}",
        "blind": ",".join(node.blind),
        "recovering": node.reports.recovering or "",
        "messages": node.received.total(),
        **counts,
    }
    message = " ".join([*errors, *warnings]) or f"{node.identity.model} has all its inputs."
    return Health(level, message, {key: str(value) for key, value in values.items()})


def _why_blind(node: Node, stream: str) -> str:
    topic = topic_of(stream)
    if not node.received[topic]:
        return f"Blind: nothing has come of {stream}. If it has another name here, --remap it."
    overdue = (name.rpartition(":") for name in node.overdue)
    lacking = name_some(channel for own, _, channel in overdue if own == stream)
    return f"Blind: {stream} has had no valid {lacking} lately."


def _warnings_of(node: Node) -> Iterator[str]:
    for topic, cause in node.undecodable.items():
        yield f"Messages of {topic} cannot be decoded: {cause}."
    if node.successor and (lacking := node.lacking_for(node.successor)):
        yield f"{node.successor.identity.model} waits for {name_some(lacking)} to take over."
    for recorder in (own for own in node.observers if isinstance(own, Recorder)):
        if recorder.files.fault:
            yield f"The latest clip is lost. {recorder.files.fault}"

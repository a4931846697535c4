"""Where labelling rules are registered, and the signs of failure that the rule `failure` reads."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from regrasp.core.records import Label
from regrasp.engine.extensions import ExtensionPoint

if TYPE_CHECKING:
    from regrasp.label.rules.evidence import Evidence


@dataclass(frozen=True)
class Rule:
    """A way to label a log without examples.

    `function(log, episodes)` gets the log as `regrasp.read` gives it, and each episode's `start_ns`
    and `end_ns`. It yields or returns `regrasp.Label`s, and may look ahead.
    """

    name: str
    function: Callable[..., Iterable[Label] | None]


class EvidenceRule(Rule):
    """A rule whose function takes the log's `Evidence`, so that several share the work on it."""


class FailureSign(NamedTuple):
    """A sign of failure, and until when it shows."""

    cause: str
    onset_ns: int
    end_ns: int
    confidence: float


@dataclass(frozen=True)
class SignFinder:
    """Finds signs of failure. The earliest of all finders' signs is an episode's failure."""

    name: str
    find: Callable[["Evidence"], Iterable[FailureSign]]
    is_precursor: bool = False
    """Whether its signs also come just before other failures, and count only if none follows."""


RULES = ExtensionPoint("rules", Rule)
FAILURE_SIGNS = ExtensionPoint("failure_signs", SignFinder)

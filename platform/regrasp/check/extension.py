"""Where checks and suites are registered: a team's, and regrasp's own. See docs/checks.md."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from regrasp.core.errors import list_choices
from regrasp.engine.extensions import ExtensionPoint

if TYPE_CHECKING:
    from great_expectations import ExpectationSuite

    from regrasp.check.dataset import CheckedDataset
    from regrasp.check.expectations import Quarantine
    from regrasp.check.suites import SuiteRule

SUITE_TABLES = ("episodes", "streams", "channels", "labels")


@dataclass(frozen=True)
class Check:
    """A function that is given one log as a `CheckedLog`, and yields a `Finding` for each defect.

    With `across_logs` it is given a `CheckedDataset`, and yields pairs of a log's id and a finding.
    """

    name: str
    function: Callable[[Any], Iterable[Any]]
    kinds: tuple[str, ...] = ()
    """The kinds of its findings. By default its only kind is its name."""
    across_logs: bool = False

    def __post_init__(self) -> None:
        _require_identifier(self.name)
        if isinstance(self.kinds, str):
            raise ValueError(f'`kinds` is a tuple. Write kinds=("{self.kinds}",).')
        object.__setattr__(self, "kinds", tuple(self.kinds) or (self.name,))


@dataclass(frozen=True)
class ProfileRules:
    """Expectations that are generated from the profile. A row that fails is quarantined."""

    generate: Callable[["CheckedDataset"], Iterable["SuiteRule"]]


@dataclass(frozen=True)
class ReleaseRules:
    """Expectations on the release as a whole, which are generated once quarantine is settled."""

    generate: Callable[["Quarantine"], Iterable["SuiteRule"]]


@dataclass(frozen=True)
class Suite:
    """A suite of Great Expectations on one table. A row that fails quarantines its episode."""

    name: str
    description: str
    expectations: "Callable[[], ExpectationSuite] | ProfileRules | ReleaseRules"
    """A function, so that Great Expectations is imported only when the suite is validated."""
    table: str = "episodes"
    where: Mapping[str, str] = field(default_factory=dict)
    """The rows that it reads, such as `{"stream": "/wrench"}`, with `*` as a wildcard."""
    blocking: bool = False
    """Whether its failure stops training."""

    def __post_init__(self) -> None:
        _require_identifier(self.name)
        if self.table not in SUITE_TABLES:
            choices = list_choices(self.table, SUITE_TABLES)
            raise ValueError(f'There is no table "{self.table}". The tables are: {choices}.')
        is_generated = isinstance(self.expectations, ProfileRules | ReleaseRules)
        if not (is_generated or callable(self.expectations)):
            raise ValueError("`expectations` must be a function that returns an ExpectationSuite.")


CHECKS = ExtensionPoint("checks", Check)
SUITES = ExtensionPoint("suites", Suite)


def _require_identifier(name: str) -> None:
    """Dagster accepts no other name for an asset check."""
    if not re.fullmatch(r"\w+", name, re.ASCII):
        raise ValueError(f'"{name}" is no valid name. Use only letters, digits and "_".')

"""A step, declared once. Its cache key, its place in the flow and its Dagster asset follow."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from pydantic import BaseModel

from regrasp.core.errors import UsageError
from regrasp.core.records import Finding
from regrasp.engine.data import Implied, Page, Records, Source, Summary
from regrasp.engine.extensions import ExtensionPoint
from regrasp.profile.schema import Profile
from regrasp.profile.section import is_section
from regrasp.storage.receipts import Receipt
from regrasp.storage.tables import Table

if TYPE_CHECKING:
    from regrasp.engine.task import DatasetTask, LogTask

Settings = TypeVar("Settings")
Output = Table | Records[Any] | Summary[Any] | Page
Input = Table | Records[Any] | Summary[Any] | Source[Any] | ExtensionPoint[Any] | Implied

STEP_NAME = re.compile(r"[a-z][a-z0-9_]*(\.[a-z][a-z0-9_]*)*")
FLOW = "flow"
CORE_PACKAGE = "regrasp"


@dataclass(frozen=True, eq=False)
class BaseStep(Generic[Settings]):
    """Its work is given what it `reads` and its `settings`, and nothing else."""

    name: str
    """`--until` takes it, or its part before a dot, which is the step's stage."""
    _: KW_ONLY
    version: int
    """Raise it when the output changes, and stored work is redone."""
    description: str = ""
    reads: tuple[Input | tuple[Input, ...], ...] = ()
    writes: tuple[Output, ...] = ()
    settings: type[Settings] | Callable[[Profile], Settings] | None = None
    """A pydantic model, read from `[steps.NAME]` in the profile, or a function of the profile."""
    asset: str = ""
    """Its key in Dagster, if that is not its name."""
    blocking: bool = False
    """Whether later steps wait for it, and pass over each log for which it has no result."""
    job: str = FLOW

    def __post_init__(self) -> None:
        if not STEP_NAME.fullmatch(self.name):
            raise UsageError(f'"{self.name}" cannot name a step. Use a to z, digits, "_" and ".".')
        if not (isinstance(self.reads, tuple | list) and isinstance(self.writes, tuple | list)):
            raise UsageError(f"The step {self.name} needs tuples, as in `writes=(TABLE,)`.")
        if isinstance(self.settings, type) != is_section(self.settings) or not (
            self.settings is None or callable(self.settings)
        ):
            raise UsageError(f"The step {self.name} needs a pydantic model's class as `settings`.")
        for declared, kinds in ((self.inputs, Input), (self.writes, Output)):
            allowed = tuple(getattr(kind, "__origin__", kind) for kind in kinds.__args__)
            if wrong := [given for given in declared if not isinstance(given, allowed)]:
                raise UsageError(f"The step {self.name} declares {wrong[0]!r}, which is no table.")

    @property
    def is_core(self) -> bool:
        """Whether it is a step of the library itself, and of no plug-in."""
        work = getattr(self, "work", None)
        return getattr(work, "__module__", "").partition(".")[0] == CORE_PACKAGE

    @property
    def stage(self) -> str:
        return self.name.partition(".")[0]

    @property
    def asset_name(self) -> str:
        return self.asset or self.name.replace(".", "_")

    @property
    def inputs(self) -> list[Input]:
        groups = (read if isinstance(read, tuple) else (read,) for read in self.reads)
        return [read for group in groups for read in group]

    @property
    def tables(self) -> list[Table]:
        """Those of the lake that it writes."""
        return [output for output in self.writes if isinstance(output, Table)]

    @property
    def delta_tables(self) -> list[Table]:
        """Those that it commits to."""
        return self.tables


@dataclass(frozen=True, eq=False, kw_only=True)
class Step(BaseStep[Settings]):
    """A step that works on each log alone, in a worker, and only on those that need it."""

    work: Callable[["LogTask[Settings]"], None]
    select: Callable[["DatasetTask[Profile]"], Mapping[str, Any]] | None = None
    """Chooses its logs, each with a `task.argument` that enters the key. Default: all of them.

    It sees the whole profile, since only what it returns reaches the work.
    """
    prepare: Callable[["DatasetTask[Profile]"], Any] | None = None
    """Makes `task.prepared`, such as a model, once and only if there is work.

    It is not in the key, so the arguments from `select` must hold its version.
    """
    upgrade: Callable[["LogTask[Settings]", Receipt], bool] | None = None
    """Whether the files that format 1 stored are still right. If so it writes the records."""
    on_failure: Finding | None = None
    """What the checks report of a log on which it failed, unless it is blocking."""
    retries_failures: bool = False
    """Whether every failure is retried on the next run, and not only those of the machine."""


@dataclass(frozen=True, eq=False, kw_only=True)
class DatasetStep(BaseStep[Settings]):
    """A step that works on all logs together, in the driver, when any of its inputs has changed."""

    work: Callable[["DatasetTask[Settings]"], None]
    publishes: tuple[Table, ...] = ()
    """The tables that it writes whole, for readers of the lake. No step reads them."""

    @property
    def delta_tables(self) -> list[Table]:
        return [*self.tables, *self.publishes]


STEPS: ExtensionPoint[BaseStep[Any]] = ExtensionPoint("steps", BaseStep)


def profile_keys(*keys: str) -> Callable[[Profile], Profile]:
    """Settings that are some sections or keys of the profile, such as `labels.vocabulary`.

    Asking them for any other raises AttributeError, so no step reads what its key leaves out.
    """
    return lambda profile: _restricted(profile, keys)


Section = TypeVar("Section", bound=BaseModel)


def _restricted(section: Section, keys: tuple[str, ...]) -> Section:
    restricted = section.model_copy()
    vars(restricted).clear()
    vars(restricted).update(_chosen(section, keys))
    return restricted


def _chosen(section: BaseModel, keys: tuple[str, ...]) -> Iterator[tuple[str, Any]]:
    paths = [key.partition(".") for key in keys]
    for name in dict.fromkeys(name for name, _, _ in paths):
        below = tuple(rest for first, _, rest in paths if first == name)
        value = getattr(section, name)
        yield name, _restricted(value, below) if all(below) else value

"""The order of the steps, and what each depends on, worked out from what they read and write."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cache
from typing import Any

import pyarrow as pa

from regrasp.core.errors import RegraspError, UsageError, list_choices
from regrasp.core.records import CodeOrigin
from regrasp.engine.data import FAILURES, RELEASED_TABLES, Records, Summary
from regrasp.engine.extensions import Extension, ExtensionPoint, home_files
from regrasp.engine.plugins import HASH_DIGITS
from regrasp.engine.step import FLOW, STEPS, BaseStep, Input, Output, Step
from regrasp.storage.published import RESERVED_NAMES
from regrasp.storage.tables import Table

AnyStep = BaseStep[Any]


class Graph:
    """The core's steps keep the order of their registration. Any other runs as soon as it can."""

    def __init__(self, extensions: Iterable[Extension[AnyStep]]) -> None:
        extensions = list(extensions)
        self._code = {found.value.name: found.code for found in extensions}
        declared = [found.value for found in extensions]
        self._writers = _writers_of(declared)
        self.tables = {table.name: table for step in declared for table in step.tables}
        steps = [self._resolved(step) for step in declared]
        self._parents = {step.name: set(self._suppliers(step)) for step in steps}
        self.steps = self._in_order(steps)
        self._add_waits()
        _require_own_assets(self.steps)

    @property
    def schemas(self) -> dict[str, pa.Schema]:
        return {name: table.schema for name, table in self.tables.items()}

    def step(self, name: str) -> AnyStep:
        return next(step for step in self.steps if step.name == name)

    def parents(self, step: AnyStep) -> list[AnyStep]:
        return [other for other in self.steps if other.name in self._parents[step.name]]

    def before(self, step: AnyStep) -> list[AnyStep]:
        """The steps that it depends on, directly or not, in order."""
        names = set(self._parents[step.name])
        for other in reversed(self.steps):
            if other.name in names:
                names |= self._parents[other.name]
        return [other for other in self.steps if other.name in names]

    def writers(self, read: Table | Records[Any] | Summary[Any]) -> tuple[str, ...]:
        """The steps whose rows a reader of this table is given."""
        return getattr(read, "writers", ()) or self._writers[read.name]

    def until(self, word: str) -> list[AnyStep]:
        """The flow's steps, up to the last that has this name, stage or asset."""
        steps = [step for step in self.steps if step.job == FLOW]
        spelled = word.strip().lower().replace("-", "")
        names = [
            [name.replace("_", "") for name in (step.name, step.stage, step.asset_name)]
            for step in steps
        ]
        places = [place for place, own in enumerate(names) if spelled.replace("_", "") in own]
        if not places:
            stages = list_choices(word, (step.stage for step in steps))
            raise UsageError(f'There is no step "{word}". Choose from: {stages}.')
        return steps[: places[-1] + 1]

    def code(self, step: AnyStep) -> list[CodeOrigin]:
        """The plug-ins that a step is, or runs."""
        points = (read for read in step.inputs if isinstance(read, ExtensionPoint))
        own = self.origin(step)
        return [*([own] if own else []), *(code for point in points for code in point.code())]

    def origin(self, step: AnyStep) -> CodeOrigin | None:
        """The package or file that registered a step, unless that is regrasp."""
        return self._code[step.name]

    def code_version(self, step: AnyStep) -> str:
        hashes = dict.fromkeys(code.sha256[:HASH_DIGITS] for code in self.code(step))
        return "+".join([str(step.version), *hashes])

    def _resolved(self, step: AnyStep) -> AnyStep:
        if RELEASED_TABLES not in step.inputs:
            return step
        released = (table for table in self.tables.values() if table.released)
        return replace(step, reads=(*step.reads, *released))

    def _suppliers(self, step: AnyStep) -> Iterator[str]:
        if not step.inputs:
            raise UsageError(
                f"The step {step.name} reads nothing, so it would be given no log. Add regrasp.LOG "
                "or a table to its `reads`."
            )
        for read in step.inputs:
            if isinstance(read, Table | Records | Summary):
                self._require_written(step, read)
                yield from self.writers(read)

    def _require_written(self, step: AnyStep, read: Table | Records[Any] | Summary[Any]) -> None:
        writers = self._writers.get(read.name, ())
        if not writers:
            raise UsageError(f'The step {step.name} reads "{read.name}", which no step writes.')
        others = [name for name in writers if name != step.name]
        if wrong := [name for name in self.writers(read) if name not in others]:
            raise UsageError(
                f'The step {step.name} cannot read the rows of "{wrong[0]}" in {read.name}. Name '
                f"other steps that write there, with `.of(...)`: {list_choices(wrong[0], others)}."
            )

    def _in_order(self, steps: list[AnyStep]) -> list[AnyStep]:
        waiting = sorted(steps, key=lambda step: (step.job != FLOW, step.is_core))
        ordered: dict[str, AnyStep] = {}
        while waiting:
            step = next((s for s in waiting if self._parents[s.name] <= ordered.keys()), None)
            if step is None:
                added = [step.name for step in self._in_a_cycle(waiting) if not step.is_core]
                raise UsageError(
                    f"One of the steps {', '.join(added)} reads what is made from its own output. "
                    "Have it read only the rows of earlier steps, with `.of(...)`."
                )
            ordered[step.name] = step
            waiting.remove(step)
        return list(ordered.values())

    def _in_a_cycle(self, stuck: list[AnyStep]) -> list[AnyStep]:
        """The steps in a cycle, without those that only depend on one."""
        awaited = {name for step in stuck for name in self._parents[step.name]}
        rest = [step for step in stuck if step.name in awaited]
        return rest if rest == stuck else self._in_a_cycle(rest)

    def _add_waits(self) -> None:
        """A step also depends on the last blocking one, and on all whose failures it reads."""
        for place, step in enumerate(self.steps):
            earlier = self.steps[:place]
            awaited = [other for other in earlier if other.blocking][-1:]
            if FAILURES in step.inputs:
                awaited += [other for other in earlier if isinstance(other, Step)]
            for other in reversed(awaited):
                if other not in self.before(step):
                    self._parents[step.name].add(other.name)


def registered_graph() -> Graph:
    """The graph of regrasp's own steps, the installed packages' and the home's."""
    return _graph_with(home_files())


@cache
def _graph_with(files: object) -> Graph:
    if not STEPS.values():
        raise RegraspError("regrasp's own steps are not registered. Install regrasp again.")
    return Graph(STEPS.extensions().values())


def _writers_of(steps: Iterable[AnyStep]) -> dict[str, tuple[str, ...]]:
    """Several steps may write to one table, and each owns its rows."""
    writers: defaultdict[str, tuple[str, ...]] = defaultdict(tuple)
    first: dict[str, Input | Output] = {}
    for step in steps:
        for output in step.writes:
            if isinstance(output, Table) and output.name in RESERVED_NAMES:
                raise UsageError(
                    f'The step {step.name} writes a table "{output.name}", and so does regrasp. '
                    "Rename it."
                )
            other = first.setdefault(output.name, output)
            are_tables = isinstance(output, Table) and isinstance(other, Table)
            if writers[output.name] and not (are_tables and output.schema == other.schema):  # type: ignore[union-attr]
                raise UsageError(
                    f"The steps {writers[output.name][0]} and {step.name} write different things "
                    f'called "{output.name}". Rename one.'
                )
            writers[output.name] += (step.name,)
    return dict(writers)


def _require_own_assets(steps: Iterable[AnyStep]) -> None:
    owners: dict[str, str] = {}
    for step in steps:
        if (owner := owners.setdefault(step.asset_name, step.name)) != step.name:
            raise UsageError(
                f'The steps {owner} and {step.name} are both the asset "{step.asset_name}". '
                "Rename one."
            )

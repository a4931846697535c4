"""Turn what a user types for a scenario into one that is in use."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from regrasp_jobs.cli.options import open_home


@contextmanager
def scenario_named(home: Path | None, typed: str) -> Iterator[str]:
    """The name of the scenario that a user typed, which is in use meanwhile."""
    from regrasp.evaluation.scenario_files import adopt, scenario_in_use

    chosen = open_home(home)
    with scenario_in_use(chosen, adopt(chosen, typed)) as scenario:
        yield scenario.name

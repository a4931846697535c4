"""Turn what a user types for a scenario into one that is in use."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from regrasp.core.progress import notify
from regrasp_jobs.cli.options import open_home

if TYPE_CHECKING:
    from regrasp.storage.home import Home


@contextmanager
def scenario_named(home: Path | None, typed: str) -> Iterator[str]:
    """The name of the scenario that a user typed, which is in use meanwhile."""
    from regrasp.evaluation.scenario_files import adopt, names_a_model, scenario_in_use

    chosen = open_home(home)
    name = _drafted(chosen, Path(typed)) if names_a_model(typed) else adopt(chosen, typed)
    with scenario_in_use(chosen, name) as scenario:
        yield scenario.name


def _drafted(home: "Home", model_file: Path) -> str:
    from regrasp_sim.draft.saving import draft_file

    file, is_new = draft_file(home, model_file)
    if is_new:
        notify(f"Drafted {file}. Its task is a stand-in: edit it to make it your robot's own.")
    else:
        notify(f"Using {file}, with any edits. Delete it to have it drafted anew.")
    return file.stem

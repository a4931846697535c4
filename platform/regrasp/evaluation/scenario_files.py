"""A team's own scenarios: Python files that lie in the home's `scenarios`, or are linked from it.

A profile can arrive with the logs, so it names only a scenario that is registered or lies there.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from regrasp.core.errors import UsageError, list_choices
from regrasp.engine.extensions import home_files, using
from regrasp.engine.plugins import Plugin
from regrasp.evaluation.closed_loop import SCENARIOS, Simulator
from regrasp.storage.home import Home

SCENARIO_NAME = re.compile(r"[a-z][a-z0-9_]{0,63}")
IN_PYTHON = re.compile(r"(?s)(?P<file>.*\.py)(?::(?P<name>[^./]*))?")


@contextmanager
def scenario_in_use(home: Home, name: str) -> Iterator[Simulator]:
    """The scenario of this name. Meanwhile it is registered, in workers too."""
    own = {path.stem: path for path in home.scenarios.glob("[!._]*.py")}
    files = (*home_files(), _read(own[name])) if name in own else home_files()
    with using(files):
        if name not in SCENARIOS.extensions():
            if name in own:
                raise UsageError(f'{own[name]}: defines no scenario called "{name}".')
            choices = list_choices(name, [*SCENARIOS.extensions(), *own])
            raise UsageError(
                f'There is no scenario "{name}". Choose from: {choices}. One of your own becomes '
                "known to this home when `regrasp simulate` is given its file."
            )
        yield SCENARIOS.get(name)


def source_hash(name: str) -> str | None:
    """Of the code of a scenario in use, unless it is regrasp's own."""
    code = SCENARIOS.extensions()[name].code
    return code.sha256 if code else None


def names_a_model(reference: str) -> bool:
    """Whether a user typed a file that is not Python. A scenario's name has no dot or slash."""
    return bool({".", "/"} & set(reference)) and not IN_PYTHON.fullmatch(reference)


def adopt(home: Home, reference: str) -> str:
    """The name of the scenario that a user typed: a name, `file.py` or `file.py:name`.

    A file is linked into the home, so that the gates find it, and see later edits.
    """
    if names_a_model(reference):
        raise UsageError(
            f"{reference}: is no scenario. `regrasp simulate` drafts one from a model file, and "
            "then it goes by its name."
        )
    if not (in_python := IN_PYTHON.fullmatch(reference)):
        return reference
    path = Path(in_python["file"]).expanduser()
    name = _name_in(path, in_python["name"] or "")
    link = home.scenarios / f"{name}.py"
    if link.exists() and not link.samefile(path):
        raise UsageError(
            f'{path}: the home already has a scenario "{name}", in {link.resolve()}. Give this '
            f"one another name, or remove {link}."
        )
    if not link.exists():
        link.parent.mkdir(parents=True, exist_ok=True)
        link.unlink(missing_ok=True)
        link.symlink_to(path.resolve())
    return name


def _name_in(path: Path, wanted: str) -> str:
    registered = SCENARIOS.extensions()
    with using((*home_files(), _read(path))):
        names = [name for name in SCENARIOS.extensions() if name not in registered]
    if wanted in names or (len(names) == 1 and not wanted):
        return wanted or names[0]
    if not names:
        raise UsageError(f"{path}: defines no new scenario. Assign `make_scenario(...)` to a name.")
    raise UsageError(f"{path}: say which scenario, as {path}:NAME. It has: {', '.join(names)}.")


def _read(path: Path) -> Plugin:
    target = path.resolve()
    try:
        return Plugin(f"{target.name}:", target.read_bytes(), target)
    except OSError as error:
        way_out = " Give `regrasp simulate` the file in its new place." if path.is_symlink() else ""
        raise UsageError(f"{target}: {error.strerror}.{way_out}") from error

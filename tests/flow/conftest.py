import shutil

import pytest

from tests.cell import write_cell
from tests.shell import answer

RUNS = 12


@pytest.fixture(scope="session")
def released_once(tmp_path_factory):
    root = tmp_path_factory.mktemp("released")
    first = answer(
        "run", write_cell(root / "cell", RUNS), "--home", root / "home", "--until", "release"
    )
    return root, first


@pytest.fixture
def first(released_once):
    """The answer of the run that made `cell@1`."""
    return released_once[1]


@pytest.fixture
def cell(released_once, tmp_path, monkeypatch):
    """A copy of the logs, with `REGRASP_HOME` at a copy of the home that released them."""
    shutil.copytree(released_once[0], tmp_path, dirs_exist_ok=True)
    monkeypatch.setenv("REGRASP_HOME", str(tmp_path / "home"))
    return tmp_path / "cell"

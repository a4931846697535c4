import shutil

import pytest

from tests.shell import answer


@pytest.fixture(scope="session")
def trained_lab(tmp_path_factory):
    root = tmp_path_factory.mktemp("lab")
    answer("simulate", "insert", root / "insert", "--episodes", 72)
    profile = root / "insert/regrasp.toml"
    profile.write_text(profile.read_text().replace("attempts = 40", "attempts = 10"))
    return root, answer("run", root / "insert", "--home", root / ".regrasp")


@pytest.fixture
def lab(trained_lab, tmp_path_factory, monkeypatch):
    """A copy of the simulated logs, and the answer of the run that made `insert/1` of them."""
    root = shutil.copytree(trained_lab[0], tmp_path_factory.mktemp("lab"), dirs_exist_ok=True)
    monkeypatch.setenv("REGRASP_HOME", str(root / ".regrasp"))
    return root / "insert", trained_lab[1]

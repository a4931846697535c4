import shutil

import pytest

from tests.jobs.tracing import traced_answer


@pytest.fixture(scope="session")
def trained_lab(tmp_path_factory):
    """Its folder, the answer of its run, and the calls that left this machine meanwhile."""
    root = tmp_path_factory.mktemp("lab")
    _, while_simulating = traced_answer(root, "simulate", "insert", "insert", "--episodes", 72)
    profile = root / "insert/regrasp.toml"
    profile.write_text(profile.read_text().replace("attempts = 40", "attempts = 10"))
    run, while_running = traced_answer(root, "run", "insert", "--home", ".regrasp")
    return root, run, [while_simulating, while_running]


@pytest.fixture
def lab(trained_lab, tmp_path_factory, monkeypatch):
    """A copy of the simulated logs, and the answer of the run that made `insert/1` of them."""
    root = shutil.copytree(trained_lab[0], tmp_path_factory.mktemp("lab"), dirs_exist_ok=True)
    monkeypatch.setenv("REGRASP_HOME", str(root / ".regrasp"))
    return root / "insert", trained_lab[1]

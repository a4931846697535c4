import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.jobs.tracing import traced
from tests.shell import EXECUTABLE, answer

ROOT = Path(__file__).parents[2]
PIP = [sys.executable, "-m", "pip", "--quiet"]


@pytest.fixture(scope="session")
def installed_run(tmp_path_factory):
    """One whole run, from a wheel of the git URL, with the addresses that it called."""
    root, site, environment = tmp_path_factory.mktemp("installed"), None, None
    if (ROOT / ".git").exists():
        site = root / "site"
        subprocess.run([*PIP, "wheel", "--no-deps", f"git+{ROOT.as_uri()}"], cwd=root, check=True)
        subprocess.run(
            [*PIP, "install", "--no-deps", "--target", site, *root.glob("*.whl")], check=True
        )
        environment = os.environ | {"PYTHONPATH": str(site)}

    def run(*arguments):
        return traced([sys.executable, *arguments], root, environment)

    program = site / "bin/regrasp" if site else EXECUTABLE
    package, _ = run("-c", "import regrasp; print(regrasp.__file__)")
    _, while_simulating = run(program, "simulate", "insert", "insert", "--episodes", "9")
    profile = root / "insert/regrasp.toml"
    text = profile.read_text().replace("attempts = 40", "attempts = 2")
    profile.write_text(text.replace("[model]", '[model]\nfamilies = ["temporal"]'))
    output, while_running = run(program, "run", "insert", "--home", "home", "--json")
    calls = [while_simulating, while_running]
    return SimpleNamespace(site=site, package=package, answer=json.loads(output), calls=calls)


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

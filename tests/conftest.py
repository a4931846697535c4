import gc
import os
import shutil
from collections import defaultdict
from pathlib import Path

import pytest
from hypothesis import settings

from regrasp_jobs.cli.app import OBJECTS_BETWEEN_COLLECTIONS

# No test downloads a backbone, or finds one in the hub's cache, unless its profile names one.
os.environ["REGRASP_BACKBONE"] = "none"
gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

PUBLIC_DATA = Path(__file__).parents[2] / "shared" / "data"
SHARED = ("cluster", "trained_lab", "history", "model")
"""A folder of servers on fixed ports, and costly fixtures. The tests of each stay together."""


@pytest.fixture(scope="session")
def public_data():
    if not PUBLIC_DATA.is_dir():
        pytest.skip("the public data is not in ../shared/data")
    return PUBLIC_DATA


@pytest.fixture(scope="session")
def examples():
    from tests.models.examples import example

    return [example(index) for index in range(72)]


@pytest.fixture(scope="session")
def model(examples):
    from regrasp.models.training import train_model
    from tests.models.examples import PROFILE

    return train_model(examples, PROFILE)


@pytest.fixture(scope="session")
def trained_lab(tmp_path_factory):
    """Its folder, the answer of its run, and the calls that left this machine meanwhile."""
    from tests.jobs.tracing import traced_answer
    from tests.shell import answer

    root = tmp_path_factory.mktemp("lab")
    _, while_simulating = traced_answer(root, "simulate", "insert", "insert", "--episodes", 72)
    profile = root / "insert/regrasp.toml"
    profile.write_text(profile.read_text().replace("attempts = 40", "attempts = 10"))
    run, while_running = traced_answer(root, "run", "insert", "--home", ".regrasp")
    # This trains the rival forest, which the copies of the home then share.
    answer(
        "evaluate", "insert/1", "--scenario", "insert", "--episodes", 1, "--home", root / ".regrasp"
    )
    return root, run, [while_simulating, while_running]


@pytest.fixture
def lab(trained_lab, tmp_path_factory, monkeypatch):
    """A copy of the simulated logs, and the answer of the run that made `insert/1` of them."""
    root = shutil.copytree(trained_lab[0], tmp_path_factory.mktemp("lab"), dirs_exist_ok=True)
    monkeypatch.setenv("REGRASP_HOME", str(root / ".regrasp"))
    return root / "insert", trained_lab[1]


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Queue the tests for xdist: long pieces first, so that the processes finish together."""
    files = defaultdict(list)
    for item in items:
        files[item.path].append(item)
    places = {}
    for path, tests in files.items():
        places[path], group = _place_and_group(path, tests)
        for test in tests:
            test.add_marker(pytest.mark.xdist_group(group))
    items.sort(key=lambda item: places[item.path])


def _place_and_group(path, tests):
    used = {path.parent.name, *(fixture for test in tests for fixture in test.fixturenames)}
    for place, shared in enumerate(SHARED):
        if shared in used:
            return place, shared
    is_quick = not any(test.get_closest_marker("slow") for test in tests)
    return len(SHARED) + is_quick, f"{path.parent.name}-{path.stem}"


def pytest_collection_finish():
    """What the test modules imported lives on, and need not be searched for cycles again."""
    gc.freeze()

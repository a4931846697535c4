import shutil
from types import SimpleNamespace

import pytest

from tests.cell import write_cell
from tests.engine.driving import released
from tests.feedback.clips import write_shift

PROFILE = """
streams.table.required = true
logs.pattern = "{log}.csv"
episodes.min_s = 3
labels = { folder = "site", by_example = false }
"""


@pytest.fixture(scope="session")
def released_shift(tmp_path_factory):
    live = tmp_path_factory.mktemp("served") / "live"
    logs = write_cell(live / "cell", runs=12)
    (logs / "regrasp.toml").write_text(PROFILE)
    released(logs, live / "home")
    names = write_shift(logs / "from-robot")
    released(logs, live / "home")
    return live.rename(live.with_name("kept")), names


@pytest.fixture
def served(released_shift, monkeypatch):
    """The cell's tables were released as cell@1, and with a shift's clips as cell@2."""
    kept, names = released_shift
    root = shutil.copytree(kept, kept.with_name("live"))
    monkeypatch.setenv("REGRASP_HOME", str(root / "home"))
    monkeypatch.delenv("LABEL_STUDIO_URL", raising=False)
    monkeypatch.chdir(root)
    yield SimpleNamespace(
        logs=root / "cell",
        home=root / "home",
        names={what: f"from-robot/{name}" for what, name in names.items()},
    )
    monkeypatch.undo()
    shutil.rmtree(root)

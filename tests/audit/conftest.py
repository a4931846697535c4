from functools import cache

import pytest

from tests.audit import history as past
from tests.shell import answer


@pytest.fixture
def history(tmp_path_factory, monkeypatch):
    """The shared home as it was built, with `REGRASP_HOME` at it."""
    built = past.build(tmp_path_factory.getbasetemp()).restore("released")
    monkeypatch.setenv("REGRASP_HOME", str(built.home))
    return built


@pytest.fixture
def trained(history):
    """The same home with the model `cell/1`, trained on `cell@1` when that was already old."""
    _train(history.root)
    return history.restore("trained")


@cache
def _train(root):
    assert answer("train", "cell@1")["model"] == "cell/1"
    past.History(root, {}).save("trained")

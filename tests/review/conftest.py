import shutil

import pytest

from tests.review.shifts import release, write_shifts


@pytest.fixture(scope="session")
def first_release(tmp_path_factory):
    root = tmp_path_factory.mktemp("shifts")
    release(write_shifts(root / "live" / "shifts"), root / "live" / "home")
    return (root / "live").rename(root / "kept")


@pytest.fixture
def shifts(first_release, monkeypatch):
    """The folder of some logs, beside a home that has released them as six episodes."""
    root = shutil.copytree(first_release, first_release.with_name("live"))
    monkeypatch.setenv("REGRASP_HOME", str(root / "home"))
    monkeypatch.delenv("LABEL_STUDIO_URL", raising=False)
    monkeypatch.chdir(root)
    yield root / "shifts"
    monkeypatch.undo()
    shutil.rmtree(root)

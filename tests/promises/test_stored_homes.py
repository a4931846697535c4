import json
import tarfile

import pytest

from regrasp.stored import FORMAT_VERSION
from tests.promises.stored_home import HOMES, facts
from tests.shell import answer


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_a_home_of_each_format_opens_whole_verifies_and_takes_a_run(version, tmp_path, monkeypatch):
    with tarfile.open(HOMES / f"format-{version}.tar.xz") as archive:
        archive.extractall(tmp_path)
    monkeypatch.setenv("REGRASP_HOME", str(tmp_path / "home"))
    assert facts(tmp_path) == json.loads((tmp_path / "facts.json").read_text())
    assert answer("verify", "cell/1")["ok"]
    again = answer("run", tmp_path / "cell", "--until", "release")
    assert (again["episodes"], again["refused"]) == (23, [])

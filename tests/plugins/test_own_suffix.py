import pytest

import regrasp
from tests.cell import write_cell
from tests.shell import answer

pytestmark = pytest.mark.slow

FORMAT = """
import pyarrow.csv, pyarrow.compute as pc, regrasp

def read(path):
    table = pyarrow.csv.read_csv(path)
    time_ns = pc.multiply(pc.round(pc.multiply(table["time"], 1000)).cast("int64"), 10**6)
    return {"table": table.drop_columns("time").append_column("log_time_ns", time_ns)}

ACME = regrasp.Format.by_suffix("acme", ".qzrx", read)
"""


@pytest.fixture
def logs(tmp_path, monkeypatch):
    monkeypatch.setenv("REGRASP_HOME", str(tmp_path / "home"))
    (tmp_path / "home/plugins").mkdir(parents=True)
    (tmp_path / "home/plugins/acme.py").write_text(FORMAT)
    logs = write_cell(tmp_path / "cell", 5)
    (logs / "labels.csv").unlink()
    (logs / "regrasp.toml").touch()
    for old, new in {"000": "run-000", "001": "run-001", "002": "jane_kowalski"}.items():
        (logs / f"run-{old}.csv").rename(logs / f"{new}.qzrx")
    return logs


def test_a_team_s_suffix_is_stored_and_its_logs_are_missed_once_its_format_is_gone(logs):
    answer("run", logs, "--until", "release")
    names = regrasp.dataset("cell@1").episodes["log"].to_pylist()
    assert "run-000.qzrx" in names
    assert [name[-5:] for name in names if name.startswith("withheld-")] == [".qzrx"]
    assert "kowalski" not in " ".join(names)
    (logs.parent / "home/plugins/acme.py").unlink()
    assert "3 of 5 logs are gone" in answer("run", logs, "--until", "release", status=1)["error"]

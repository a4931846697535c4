"""A live home, and a copy of it or another home, on one lake that `REGRASP_LAKE` names."""

import shutil
from dataclasses import dataclass
from pathlib import Path

import pytest
from deltalake import DeltaTable

from regrasp.storage import claims
from regrasp.storage.files import read_parquet
from regrasp.storage.home import Home
from regrasp.storage.release import find_release
from tests.audit.history import as_bytes, files_in
from tests.cell import add_labels, run_name, write_cell, write_run
from tests.shell import answer

pytestmark = pytest.mark.slow

RUNS = 6


@dataclass(frozen=True)
class Site:
    """The backup was made at `cell@1`. Since then the live home has released one more log."""

    root: Path

    def ask(self, home, *arguments, status=0):
        return answer(*arguments, "--home", self.root / home, status=status)

    def release(self, home, logs="cell"):
        return self.ask(home, "run", self.root / logs, "--name", "cell", "--until", "release")

    def verifies(self, home, pin):
        return self.ask(home, "verify", pin)["ok"]

    @property
    def lake(self):
        return self.root / "lake/cell/lake"

    def table(self):
        return {Path(uri).name for uri in DeltaTable(self.lake / "samples").file_uris()}

    def samples_of(self, home, pin):
        files = find_release(Home.at(self.root / home), pin).files.values()
        return {file.name for each in files for file in each if file.table == "samples"}


@pytest.fixture
def site(tmp_path, monkeypatch):
    monkeypatch.setenv("REGRASP_LAKE", str(tmp_path / "lake"))
    site, cell = Site(tmp_path), write_cell(tmp_path / "cell", RUNS)
    site.release("live")
    shutil.copytree(tmp_path / "live", tmp_path / "restored")
    shutil.copytree(cell, tmp_path / "old-logs")
    add_labels(cell, *write_run(cell, RUNS))
    assert site.release("live")["release"] == "cell@2"
    return site


@pytest.mark.filterwarnings("ignore:.*are kept for")
@pytest.mark.parametrize("lake", ["with claims", "of format 1"])
def test_no_other_home_deletes_or_supersedes_what_the_live_one_needs(site, lake):
    if lake == "of format 1":
        shutil.rmtree(site.lake / claims.FOLDER)
    (checkpoint := site.lake / ".draft-training-0/weights").parent.mkdir()
    (unrecorded := site.lake / "samples/just-written.parquet").touch()
    checkpoint.touch()
    before = files_in(site.lake)
    site.ask("restored", "gc")
    assert files_in(site.lake) == before
    (site.root / "old-logs" / run_name(0)).unlink()
    for home in ("restored", "second"):
        assert "follow" in site.release(home, "old-logs")["warnings"][-1]
        assert not any("/lake/" in file for file in site.ask(home, "gc", "--dry-run")["files"])
        site.ask(home, "gc")
    assert site.verifies("live", "cell@2")
    assert site.table() == site.samples_of("live", "cell@2")
    assert (checkpoint.exists(), unrecorded.exists()) == (True, True)

    (site.root / "cell" / run_name(1)).unlink()
    assert not any("follow" in each for each in site.release("live")["warnings"])
    site.ask("live", "gc")
    assert site.table() == site.samples_of("live", "cell@3")
    assert (site.verifies("restored", "cell@2"), site.verifies("second", "cell@1")) == (True, True)


@pytest.mark.parametrize(("first", "last"), [("restored", "live"), ("live", "restored")])
def test_the_last_home_to_erase_a_log_deletes_its_files(site, first, last):
    erase = "erase", site.root / "cell" / run_name(2), "--reason", "request 1"
    (site.root / "old-logs" / run_name(0)).unlink()
    site.release("restored", "old-logs")
    before = set(site.lake.glob("*/*.parquet"))
    assert str(site.root / last) in site.ask(first, *erase, status=1)["error"]
    assert site.verifies(last, "cell@2")
    [log] = site.ask(last, *erase)["logs"]
    after = set(site.lake.glob("*/*.parquet"))
    gone = {path for path in before - after if not path.name.startswith("all-")}
    assert gone == {path for path in before if path.name.startswith(log["sha256"][:24])} != set()
    assert not any(log["sha256"].encode() in as_bytes(read_parquet(path)) for path in after)


@pytest.mark.parametrize("where", ["in place", "on another machine"])
def test_after_a_real_loss_the_backup_takes_over(site, where, monkeypatch):
    shutil.rmtree(site.root / "live")
    home = (site.root / "restored").rename(
        site.root / "live" if where == "in place" else site.root / "new"
    )
    if where == "on another machine":
        monkeypatch.setattr(claims.socket, "gethostname", lambda: "another")
        advice = site.release(home, "old-logs")["warnings"][-1]
        Path(advice.rpartition("delete ")[2].removesuffix(".")).unlink()
    assert site.release(home, "old-logs")["release"] == "cell@1"
    assert site.table() == site.samples_of(home, "cell@1")
    again = site.release(home)
    assert (again["release"], again["episodes"]) == ("cell@2", RUNS + 1)
    assert site.verifies(home, "cell@2")


def test_a_home_frees_its_own_garbage_and_a_backup_redoes_what_that_took(site):
    add_labels(cell := site.root / "cell", *write_run(cell, RUNS + 1))
    site.ask("live", "run", cell, "--until", "ingest")
    shutil.copytree(site.root / "live", site.root / "later")
    log = (cell / run_name(RUNS + 1)).rename(site.root / run_name(RUNS + 1))
    site.ask("live", "run", cell, "--until", "ingest")
    assert any("/samples/" in file for file in site.ask("live", "gc")["files"])
    log.rename(cell / log.name)
    assert site.verifies("later", site.release("later")["release"])

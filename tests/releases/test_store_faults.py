"""A fault of the store is retried, then stops the run. No log and no lake file is blamed."""

import errno
from itertools import count

import h5py
import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable

from regrasp.audit.verify import verify
from regrasp.core.errors import RegraspError, UnreadableLogError
from regrasp.engine.results import Results
from regrasp.flow.profiles import set_up_profile
from regrasp.ingest import decode
from regrasp.storage import outages
from regrasp.storage.bucket import Store
from regrasp.storage.delta import S3_OPTIONS, DeltaFolder
from regrasp.storage.files import read_parquet
from regrasp.storage.home import Home
from regrasp.storage.outages import StoreError
from regrasp.storage.places import place
from regrasp.storage.stored import DamagedError
from tests.cell import RATE_HZ, SECONDS, run_name, write_cell, write_run
from tests.engine.driving import run_steps, work_in_this_process
from tests.ingest.bags import writing
from tests.ingest.filming import film
from tests.releases.faulty_s3 import FAULTS, serving
from tests.shell import answer

pytestmark = pytest.mark.slow

LOGS, RUNS = "s3://robots/cell", 2
LOG = f"GET .*{run_name(1)}"


@pytest.fixture
def bucket(monkeypatch):
    """The work is done in this process, where the waits between retries can be cut."""
    with serving() as (served, settings):
        for name, value in (settings | {"REGRASP_LAKE": "s3://robots/lake"}).items():
            monkeypatch.setenv(name, value)
        monkeypatch.setattr(outages, "RETRY_WAITS_S", (0, 0))
        work_in_this_process(monkeypatch)
        Store.clear_instance_cache()
        yield served
        Store.clear_instance_cache()


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("REGRASP_HOME", str(tmp_path / "home"))
    return Home.at().folder("cell")


def arrive(bucket, folder, logs):
    bucket.upload(logs, "cell")
    set_up_profile(folder, place(LOGS))
    run_steps(folder, "ingest.scan")


def ingest(folder):
    return run_steps(folder, "ingest.decode")


def assert_stopped(folder):
    with pytest.raises((StoreError, RegraspError), match="the store failed 3 times"):
        ingest(folder)
    assert Results(folder).refusals() == []


@pytest.mark.parametrize("fault", FAULTS)
def test_a_lasting_fault_stops_the_step_and_a_brief_one_costs_nothing(
    bucket, folder, tmp_path, monkeypatch, fault
):
    monkeypatch.setattr(Store, "read_timeout", 1 if fault == "silence" else Store.read_timeout)
    arrive(bucket, folder, write_cell(tmp_path / "cell", RUNS))
    bucket.fail(fault, LOG)
    assert_stopped(folder)
    bucket.fail(fault, LOG, times=2)
    assert ingest(folder).failed == 0
    assert (bucket.faults_given, len(Results(folder).ledger.logs_done("ingest.decode"))) == (
        2,
        RUNS,
    )


def write_log(logs, kind):
    logs.mkdir()
    time_s, force = np.arange(50) / 10, np.random.default_rng(0).normal(size=50)
    if kind == "h5":
        with h5py.File(logs / "log.h5", "w") as file:
            file["time"], file["force"] = time_s, force
    elif kind == "parquet":
        pq.write_table(pa.table({"time": time_s, "force": force}), logs / "log.parquet")
    elif kind == "xlsx":
        book = openpyxl.Workbook()
        for row in [("time", "force"), *zip(time_s, force, strict=True)]:
            book.active.append(row)
        book.save(logs / "log.xlsx")
    elif kind == "mp4":
        write_run(logs, 0)
        film((logs / run_name(0)).with_suffix(".mp4"), range(10))
    else:
        writing.write(logs, kind, writing.wrenches(50), writing.standard_types(kind == "ros1"))
    return logs


@pytest.mark.parametrize("kind", ["h5", "parquet", "xlsx", "mp4", *writing.FILE_NAMES])
def test_no_reader_hides_a_fault_at_any_of_its_requests(bucket, folder, tmp_path, kind):
    arrive(bucket, folder, write_log(tmp_path / "cell", kind))
    for spared in count():
        bucket.fail("ServiceUnavailable", r"robots(/|\?.*prefix=)cell", spared, times=3)
        try:
            ingest(folder)
        except RegraspError as error:
            assert "No log is at fault" in str(error)  # noqa: PT017
        else:
            break
    assert (spared > 0, bucket.faults_given) == (True, 0)
    assert len(Results(folder).ledger.logs_done("ingest.decode")) == 1


@pytest.mark.parametrize("where", ["PUT .*parquet", "PUT .*_delta_log", "GET .*_delta_log"])
@pytest.mark.parametrize("fault", ["SlowDown", "ExpiredToken"])
def test_a_fault_while_the_lake_is_written(bucket, folder, tmp_path, fault, where):
    arrive(bucket, folder, write_cell(tmp_path / "cell", RUNS))
    bucket.fail(fault, where)
    assert_stopped(folder)
    bucket.fail(fault, where, times=1)
    ingest(folder)
    assert len(DeltaFolder(folder.lake / "samples").files()) == RUNS


def test_a_lake_file_that_cannot_be_fetched_is_not_called_damaged(bucket, folder, tmp_path):
    arrive(bucket, folder, write_cell(tmp_path / "cell", RUNS))
    ingest(folder)
    path = Results(folder).ledger.all_files()[0].path(folder.lake)
    bucket.fail("InternalError")
    with pytest.raises(StoreError):
        read_parquet(path)
    with pytest.raises(StoreError):
        place(f"{LOGS}/unlisted.csv").is_file()
    bucket.mend()
    path.unlink()
    with pytest.raises(DamagedError):
        read_parquet(path)


def test_the_commands_exit_1_and_the_next_run_has_every_log(bucket, folder, tmp_path):
    bucket.upload(write_cell(tmp_path / "cell", RUNS), "cell")
    answer("run", LOGS, "--until", "ingest")
    bucket.upload(write_cell(tmp_path / "cell", RUNS + 1), "cell")
    for spared in (0, 2):
        bucket.fail("SlowDown", f"GET .*{run_name(RUNS)}", spared)
        assert "SlowDown" in answer("run", LOGS, "--until", "release", status=1)["error"]
    bucket.mend()
    assert answer("run", LOGS, "--until", "release")["episodes"] == RUNS + 1
    for where in (LOG, "GET .*parquet"):
        bucket.fail("ExpiredToken", where)
        with pytest.raises(StoreError):
            verify(folder.home, "cell@1")


@pytest.mark.parametrize("number", [errno.ESTALE, errno.EIO])
def test_a_share_s_fault_within_a_reader_s_own_error_is_not_remembered(
    folder, tmp_path, monkeypatch, number
):
    def read(source, settings, as_before=decode.read):
        if source.name == run_name(1):
            raise UnreadableLogError("is damaged") from OSError(number, "the share is away")
        return as_before(source, settings)

    set_up_profile(folder, write_cell(tmp_path / "cell", RUNS))
    run_steps(folder, "ingest.scan")
    with monkeypatch.context() as patch:
        work_in_this_process(patch)
        patch.setattr(decode, "read", read)
        if number == errno.EIO:
            assert ingest(folder).failed == 1
        else:
            with pytest.raises(RegraspError, match="No log is at fault"):
                ingest(folder)
    assert ingest(folder).failed == 0


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_lake_in_a_bucket_is_asked_compacted_and_erased_from(bucket, folder, tmp_path):
    answer("run", cell := write_cell(tmp_path / "cell", 3), "--until", "release")
    sql = "SELECT count(*) AS n FROM readings WHERE channel = 'table:force_z'"
    for within in "cell", "cell@1":
        assert answer("query", sql, "--in", within)["rows"] == [{"n": 3 * RATE_HZ * SECONDS}]
    DeltaTable(str(folder.lake / "samples"), storage_options=S3_OPTIONS).optimize.compact()
    answer("dataset", "create", "some", "cell@1", "--where", "force_z > 0")
    answer("erase", cell / run_name(0), "--reason", "request 1")
    assert answer("verify", "some@1")["delta_versions"]
    asked = answer("query", sql, "--in", "some@1", "--without-erased")
    assert asked["rows"] == [{"n": 2 * RATE_HZ * SECONDS}]
    bucket.fail("InternalError", "GET .*samples/part-")
    assert "the store failed" in answer("query", sql, status=1)["error"]

import json
import subprocess
import sys

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

import regrasp
from regrasp.audit import json_rows
from tests.audit.history import REMOVED, episodes_by_log
from tests.cell import run_name
from tests.shell import answer

pytestmark = pytest.mark.slow

SCHEMA = pa.schema(
    [
        ("text", pa.string()),
        ("time_ns", pa.int64()),
        ("share", pa.float64()),
        ("files", pa.list_(pa.string())),
    ]
)
ROW = st.fixed_dictionaries(
    {
        "text": st.none() | st.text(),
        "time_ns": st.none() | st.integers(-(2**63), 2**63 - 1),
        "share": st.floats(0, 1),
        "files": st.lists(st.text(), max_size=2),
    }
)


@given(st.lists(ROW, max_size=4))
def test_rows_written_by_column_are_read_back_by_the_standard_library(rows):
    written = json_rows.one_list(json_rows.objects(pa.Table.from_pylist(rows, SCHEMA)))
    assert json.loads(b"".join(written)) == rows


def test_rows_are_listed_by_owner_without_importing_pandas(tmp_path):
    pq.write_table(pa.table({"owner": [0, 2, 2], "text": ["a", '"', None]}), tmp_path / "rows")
    script = """
import sys
import pyarrow.parquet as pq
from regrasp.audit.json_rows import lists_by_owner, objects, one_list
rows = pq.ParquetFile("rows").read()
lists = lists_by_owner(objects(rows.select(["text"])), rows["owner"].combine_chunks(), 4)
print(b"".join(one_list(lists)).decode())
assert "pandas" not in sys.modules
"""
    written = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path)
    assert json.loads(written) == [[{"text": "a"}], [], [{"text": '"'}, {"text": None}], []]


def test_a_log_is_found_by_any_of_its_files_its_name_or_its_hash(history):
    answer("dataset", "create", "jams", "cell@2", "--where", "cause=jam")
    log_id = episodes_by_log(regrasp.dataset("cell@1"))[run_name(7)]["log_id"]
    for log in history.cell / run_name(7), history.cell / "run-007.mp4", run_name(7), log_id[:8]:
        assert answer("trace", "--log", log)["releases"] == ["cell@1", "cell@2", "jams@1"]
    assert answer("trace", "--log", history.cell / run_name(REMOVED))["releases"] == ["cell@1"]
    assert "no such file" in answer("trace", "--log", "run-999.csv", status=2)["error"]


def test_a_model_is_traced_to_its_labels_and_to_what_was_done_to_each_log(trained):
    traced, data = answer("trace", "cell/1"), regrasp.dataset("cell@1")
    assert (traced["release"], traced["digest"]) == ("cell@1", data.digest)
    assert {(each["id"], each["split"]) for each in traced["episodes"]} == {
        (each["episode_id"], each["split"]) for each in data.episodes.to_pylist()
    }
    assert sum(len(each["labels"]) for each in traced["episodes"]) == len(data.labels)
    [episode] = [each for each in traced["episodes"] if each["log"] == run_name(6)]
    failures = [each for each in episode["labels"] if each["kind"] == "failure"]
    assert [(each["value"], each["source"]) for each in failures] == [("jam", "import")]
    [log] = [each for each in traced["logs"] if each["sha256"] == episode["sha256"]]
    assert str(trained.cell / run_name(6)) in log["files"]
    assert [each["stream"] for each in log["applied"]["privacy"]] == ["video"]
    assert "clocks" in log["applied"]
    assert answer("trace", "--log", run_name(REMOVED))["models"] == ["cell/1"]


def test_repeating_a_models_training_gives_its_scores_again(trained):
    answer("gc")
    again = answer("train", "cell/1")
    assert (again["model"], again["release"]) == ("cell/2", "cell@1")
    assert again["repeats"]["same_scores"]
    log = trained.cell / run_name(7)
    assert answer("predict", "cell/2", log) == answer("predict", "cell/1", log)

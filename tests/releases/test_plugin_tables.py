"""A release keeps a plug-in's table and its lineage, also once the plug-in is uninstalled."""

import hashlib
from dataclasses import asdict
from pathlib import Path

import pyarrow as pa
import pytest
from mlflow import MlflowClient

import regrasp
from regrasp.core.errors import UsageError
from regrasp.core.records import CodeOrigin
from regrasp.releases.dataset import Dataset
from regrasp.releases.publish import publish
from regrasp.storage.files import NAME_DIGITS, DataFile, RowHash, parquet_bytes
from regrasp.storage.home import Home
from regrasp.storage.manifest import PARTS
from regrasp.storage.release import open_release
from tests import shell
from tests.audit.history import flip_byte
from tests.cell import run_name
from tests.shell import answer

pytestmark = pytest.mark.slow

STEP = CodeOrigin("steps", "wear", "arm-steps 1.2", "ab" * 32)


def wear_file(lake, log_id, log):
    rows, row_hash = pa.table({"log_id": [log_id], "wear": [f"wear of {log}"]}), RowHash()
    row_hash.update(rows)
    sha256 = hashlib.sha256(data := parquet_bytes(rows)).hexdigest()
    name = f"{log_id[:NAME_DIGITS]}-{sha256[:NAME_DIGITS]}.parquet"
    file = DataFile("wear", name, 1, len(data), sha256, row_hash.hexdigest())
    file.path(lake).parent.mkdir(exist_ok=True)
    file.path(lake).write_bytes(data)
    return asdict(file) | {"log_id": log_id}


@pytest.fixture
def release(history):
    """`cell@3`, which is `cell@2` with the table of a step that is no longer installed."""
    earlier = open_release(Home.at(), "cell@2")
    parts, manifest = {name: earlier.part(name) for name in PARTS}, earlier.manifest
    logs = parts["logs"].to_pylist()
    added = [wear_file(earlier.folder.lake, log["log_id"], log["log"]) for log in logs]
    parts["files"] = pa.Table.from_pylist(parts["files"].to_pylist() + added, PARTS["files"])
    return publish(
        earlier.folder, parts, manifest.profile_toml, manifest.channels, [], {}, plugins=[STEP]
    )


def wear_in(data):
    return sorted(data.table("wear")["wear"].to_pylist())


def expected_wear(data):
    return sorted(f"wear of {log}" for log in set(data.episodes["log"].to_pylist()))


def test_the_table_and_the_lineage_carry_into_a_derived_release(release):
    answer("dataset", "create", "jams", "cell@3", "--where", "cause=jam")
    answer("gc")
    whole, jams = regrasp.dataset("cell@3"), regrasp.dataset("jams@1")
    assert wear_in(whole) == expected_wear(whole) != expected_wear(jams) == wear_in(jams)
    assert answer("dataset", "show", "jams@1")["plugins"] == [asdict(STEP)]
    assert "arm-steps 1.2" in shell.regrasp("dataset", "show", "jams@1").text
    with pytest.raises(UsageError, match=r'no table in jams@1 called "waer". Choose: wear, '):
        jams.table("waer")


def test_a_fit_gets_no_rows_of_the_episodes_that_will_score_it(release):
    seen = Dataset(release.only(release.part("episodes")["episode_id"].to_pylist()[:3]))
    assert len(wear_in(seen)) == 3
    assert wear_in(seen) == expected_wear(seen)


def test_diff_names_the_table_and_the_plugin(release):
    changes = answer("dataset", "diff", "cell@2", "cell@3")["data"]
    assert {(row["what"], row["why"]) for row in changes} == {("wear", "Plug-ins changed: wear.")}


def test_verify_covers_the_table_and_an_erasure_takes_its_rows(release):
    files = set((release.folder.lake / "wear").iterdir())
    answer("erase", run_name(3), "--reason", "a request")
    rest = regrasp.dataset("cell@3", without_erased=True)
    assert wear_in(rest) == expected_wear(rest)
    assert f"wear of {run_name(3)}" not in wear_in(rest)
    kept = list(filter(Path.exists, files))
    assert len(kept) == len(files) - 1
    assert answer("verify", "cell@3")["ok"]
    assert answer("dataset", "show", "cell@3")["plugins"] == [asdict(STEP)]

    flip_byte(kept[0])
    assert answer("verify", "cell@3", status=1)["problems"][0]["path"] == str(kept[0])


def test_a_models_lineage_names_the_plugins_of_its_release(release):
    example = Path(__file__).parents[2] / "examples/own_model.py"
    answer("train", "cell@3", "--model", f"{example}:Surprise")
    assert answer("trace", "cell/1")["plugins"] == [asdict(STEP)]
    assert "arm-steps 1.2" in shell.regrasp("trace", "cell/1").text
    assert STEP.sha256 in Path(answer("audit", "cell/1")["page"]).read_text()
    mlflow = MlflowClient(Home.at().tracking_uri)
    run = mlflow.get_run(mlflow.get_model_version("cell", "1").run_id)
    assert run.data.tags["plugin.steps.wear"] == f"arm-steps 1.2 {STEP.sha256}"

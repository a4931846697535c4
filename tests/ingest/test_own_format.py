"""A team's own format, from the home's plugins folder or from an installed package."""

import json
import os
import re
import subprocess
import sys
import tarfile
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest

import regrasp
from regrasp.core.errors import UsageError
from regrasp.ingest.reader import identify
from regrasp.storage.outages import may_pass
from tests.cell import run_name, write_cell
from tests.promises.stored_home import HOMES
from tests.shell import answer

MANUAL = (Path(__file__).parents[2] / "docs" / "formats.md").read_text()
[ACME] = re.findall(r"(?s)```python\n(# .regrasp/plugins/acme.py.*?)```", MANUAL)
IMPORTS = (
    "import numpy as np\nimport pyarrow as pa\nfrom regrasp import Claim, Format, Frame, Log\n"
)
CAMERA = """
short = Format.by_suffix("cam", ".acme", lambda _: {{"eye": pa.table({table})}}, {{"eye": "rgb"}})
CAM = Format("cam", short.find, short.read, lambda *_: iter({frames}))
del short
"""
GREY = "[Frame(time_ns, np.full((8, 8, 3), 51, np.uint8)) for time_ns in (1, 2)]"


@pytest.fixture
def logs(tmp_path, monkeypatch):
    monkeypatch.setenv("REGRASP_HOME", str(tmp_path / "home"))
    (folder := tmp_path / "logs").mkdir()
    rows = np.zeros(100, [("time_ns", "<i8"), ("force_z", "<f8")])
    rows["time_ns"], rows["force_z"] = np.arange(100) * 50_000_000, np.arange(100) / 8
    rows.tofile(folder / "run.acme")
    return folder


def install(home, code):
    (home / "plugins").mkdir(parents=True, exist_ok=True)
    (home / "plugins" / "acme.py").write_text(code)


def read_with(logs, code):
    install(logs.with_name("home"), IMPORTS + code)
    return regrasp.read(logs)


def returning(streams, roles=None):
    return f'ACME = Format.by_suffix("acme", ".acme", lambda path: {streams}, {roles})'


def test_the_manuals_format_is_read_with_its_stamps_and_role_filled_in(logs):
    log = read_with(logs, ACME)
    assert (log.name, log.format, log.roles) == ("run.acme", "acme", {"wrench": "wrench"})
    assert log.streams["wrench"].to_pylist()[8] == {
        "log_time_ns": 400_000_000,
        "stamp_ns": 400_000_000,
        "force_z": 1.0,
    }


def test_inspect_and_init_take_formats_from_the_home_that_they_name(logs, tmp_path):
    install(other := tmp_path / "other", ACME)
    assert not answer("inspect", logs, status=1)["logs"]
    assert answer("inspect", logs, "--home", other)["logs"][0]["format"] == "acme"
    assert "[streams.wrench]" in answer("init", logs, "--home", other)["text"]


def test_an_installed_package_adds_a_format_and_its_code_is_known(logs, tmp_path):
    (about := tmp_path / "site" / "acme-1.2.dist-info").mkdir(parents=True)
    (about / "METADATA").write_text("Metadata-Version: 2.1\nName: acme\nVersion: 1.2\n")
    (about / "entry_points.txt").write_text("[regrasp.formats]\nacme = acme:ACME\n")
    about.with_name("acme.py").write_text(ACME)
    script = (
        "import json, sys, regrasp; from regrasp.ingest.formats import FORMATS;"
        "print(json.dumps([regrasp.read(sys.argv[1]).format, FORMATS.code()[0].origin]))"
    )
    path = os.pathsep.join([str(about.parent), os.environ.get("PYTHONPATH", "")])
    printed = subprocess.check_output(
        [sys.executable, "-c", script, logs], env=os.environ | {"PYTHONPATH": path}
    )
    assert json.loads(printed) == ["acme", "acme 1.2"]


def test_a_teams_format_claims_files_first_but_never_the_labels(logs):
    install(logs.with_name("home"), ACME.replace('".acme"', '".csv"'))
    found = regrasp.find_logs(write_cell(logs, 1))
    assert [(source.name, source.format) for source in found] == [("run-000.csv", "acme")]


@pytest.mark.parametrize(
    ("streams", "words"),
    [
        ("None", "no dict by name"),
        ("{'a': [1]}", "is of type list"),
        ("{'a': pa.table({'time': [1]})}", 'no column "log_time_ns"'),
        ("{'a': pa.table({'log_time_ns': [0.5]})}", "as double. Give int64"),
        ("{'a': pa.table({'log_time_ns': [1], 'stamp_ns': [0.5]})}", '"stamp_ns" as double'),
        ("{'a': pa.table({'log_time_ns': [1, None]})}", 'rows without "log_time_ns"'),
        ("{'a': pa.table({'log_time_ns': [2, 1]})}", "not in order of time"),
        ("{'a': pa.table({'log_time_ns': [1], 'q': [[1, 2]]})}", 'such as "q.0"'),
        ("{'a': pa.table({'log_time_ns': [1], 'jpeg': [b'x']})}", '"jpeg" as binary'),
        ("{'a': pa.table([[1], [1], [1]], ['log_time_ns', 'q', 'q'])}", "Name each apart"),
        ("{}", "holds no rows"),
        ("1 / 0", "plugins/acme.py, line 4: reading it failed. ZeroDivisionError"),
    ],
)
def test_what_a_reader_gets_wrong_refuses_the_log_and_says_what(logs, streams, words):
    with pytest.raises(regrasp.UnreadableLogError, match=re.escape(words)) as refusal:
        read_with(logs, returning(streams))
    assert str(refusal.value).startswith('run.acme, in the format "acme": ')
    assert not may_pass(refusal.value)


def test_an_unknown_role_is_refused_with_the_choices(logs):
    with pytest.raises(regrasp.UnreadableLogError, match=r'"wrnech".*one of: wrench'):
        read_with(logs, returning("{'a': pa.table({'log_time_ns': [1]})}", {"a": "wrnech"}))


def test_a_reader_that_lacks_a_library_is_tried_again_on_the_next_run(logs):
    with pytest.raises(regrasp.UnreadableLogError, match="acme_sdk") as refusal:
        read_with(logs, returning("__import__('acme_sdk')"))
    assert may_pass(refusal.value)


def test_a_wrong_claim_or_id_is_refused(logs):
    with pytest.raises(UsageError, match="`find` must return a Claim"):
        read_with(logs, "ACME = Format('acme', lambda root, files, _: files, None, None)")
    own_id = "Format('acme', Format.by_suffix('acme', '.acme', None).find, None, None, repr)"
    install(logs.with_name("home"), f"{IMPORTS}ACME = {own_id}")
    with pytest.raises(regrasp.UnreadableLogError, match="must return a SHA-256"):
        identify(*regrasp.find_logs(logs))


def test_a_cameras_figures_are_measured_from_its_frames(logs):
    log = read_with(logs, CAMERA.format(table={"log_time_ns": [1, 2]}, frames=GREY))
    assert log.streams["eye"]["brightness"].to_pylist() == pytest.approx([0.2, 0.2])
    assert [frame.log_time_ns for frame in log.frames("eye")] == [1, 2]


@pytest.mark.parametrize(
    ("table", "frames", "words"),
    [
        ({"log_time_ns": [1, 2], "pixel.0": [9, 9]}, GREY, "may hold only"),
        ({"log_time_ns": [1, 2, 3]}, GREY, "one Frame for each row"),
        ({"log_time_ns": [1]}, GREY, "one Frame for each row"),
        ({"log_time_ns": [1]}, "[Frame(1, np.zeros(8))]", "does not fit the role rgb"),
    ],
)
def test_a_media_role_lets_no_unscreened_column_or_stray_frame_through(logs, table, frames, words):
    with pytest.raises(regrasp.UnreadableLogError, match=words):
        read_with(logs, CAMERA.format(table=table, frames=frames))


def test_a_log_whose_format_was_removed_says_how_to_get_it_back(logs):
    install(home := logs.with_name("home"), ACME)
    [source] = regrasp.find_logs(logs)
    (home / "plugins" / "acme.py").unlink()
    with pytest.raises(UsageError, match=r'run\.acme: is in the format "acme", which is not inst'):
        regrasp.read(source)


def test_code_that_came_with_the_logs_does_not_run(logs, monkeypatch):
    install(logs / ".regrasp", "open('ran', 'w').close()")
    monkeypatch.delenv("REGRASP_HOME")
    monkeypatch.chdir(logs)
    with pytest.raises(UsageError, match="may have come with them"):
        regrasp.read("run.acme")
    assert not (logs / "ran").exists()


@pytest.mark.slow
def test_a_model_predicts_the_same_from_a_teams_format(tmp_path):
    with tarfile.open(HOMES / "format-1.tar.xz") as archive:
        archive.extractall(tmp_path)
    table, home = tmp_path / "cell" / run_name(7), tmp_path / "home"
    pq.write_table(regrasp.read(table).streams["table"], own := tmp_path / "run.acme")
    reader = returning("{'table': pq.read_table(path)}")
    install(home, f"{IMPORTS}import pyarrow.parquet as pq\n{reader}")
    ours, theirs = answer("predict", "cell/1", table, own, "--home", home)["logs"]
    assert theirs["alarms"]
    assert theirs == ours | {"name": "run.acme"}
    assert answer("inspect", own, "--home", home)["logs"][0]["format"] == "acme"


@pytest.mark.slow
def test_a_run_stores_a_teams_logs_without_the_names_in_them(logs):
    columns = "{'log_time_ns': np.arange(99) * 10**8, 'force': np.arange(99.0), 'operator': names}"
    names = "names = pa.array(['Jane Smith'] * 99, pa.large_string()).dictionary_encode()\n"
    install(
        home := logs.with_name("home"), IMPORTS + names + returning(f"{{'a': pa.table({columns})}}")
    )
    answer("run", logs, "--until", "ingest")
    [samples] = home.glob("profiles/logs/lake/samples/*.parquet")
    texts = {text for row in pq.read_table(samples)["texts"].to_pylist() for text in row}
    assert [text[:7] for text in texts] == ["person-"]

"""Questions in SQL, and the tables that answer them, against what the logs were written from."""

import json
import shutil
from dataclasses import dataclass
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pytest

import regrasp
from regrasp.core.records import Episode
from regrasp.releases.dataset import Dataset
from regrasp.releases.query.comparisons import Comparison
from regrasp.releases.query.syntax import fixed_texts
from regrasp.releases.selection import listed_by
from regrasp.storage.home import Home
from regrasp.storage.release import find_release
from regrasp_jobs.cli import query as command
from tests.cell import DAY_S, FIRST_DAY_S
from tests.ingest.bags import writing
from tests.releases.outsider import rows_of
from tests.shell import answer
from tests.shell import regrasp as shell

pytestmark = pytest.mark.slow

LOGS, CYCLES, ROWS, RATE_HZ, TAXELS = 5, 4, 60, 20, 130
FORCE, STEP_NS = "table:force.z", 10**9 // RATE_HZ
PEAKS = {(0, 1): ("insertion", 45), (1, 0): ("approach", 50), (2, 3): ("insertion", -60)}
"""By log and cycle. Each lasts for one reading."""
JAMMED, DAMAGED = (0, 1), (3, 2)
JAM_NS = FIRST_DAY_S * 10**9 + (JAMMED[1] * ROWS + 40) * STEP_NS
PROFILE = """
[align]
rate_hz = 5
[episodes]
by = "column"
column = "cycle"
[labels]
columns = { phase = "phase" }
"""


@dataclass(frozen=True)
class Line:
    home: Path
    values: pd.DataFrame
    """A row for each line of each log."""

    def ask(self, sql, within="line@1"):
        return [tuple(row.values()) for row in regrasp.query(sql, within).to_pylist()]

    def log_id(self, name):
        return self.ask(f"SELECT log_id FROM episodes WHERE log = '{name}'")[0][0]

    def cycles_of(self, pin):
        episodes = regrasp.dataset(pin).episodes.to_pylist()
        places = self.values.set_index("time_ns").loc[[row["start_ns"] for row in episodes]]
        return set(zip(places["number"], places["cycle"], strict=True))


def log_values(number):
    random, steps = np.random.default_rng(number), np.arange(CYCLES * ROWS)
    cycle, step = np.divmod(steps, ROWS)
    values = pd.DataFrame({"number": number, "cycle": cycle})
    values["time_ns"] = (FIRST_DAY_S + number * DAY_S) * 10**9 + steps * STEP_NS
    values["phase"] = np.where(step < ROWS // 2, "approach", "insertion")
    values["force.z"] = random.normal(5, 0.5, len(steps)).round(4)
    values["torque.z"] = random.normal(0, 0.1, len(steps)).round(4)
    for (log, own), (phase, peak) in PEAKS.items():
        if log == number:
            values.loc[own * ROWS + (10 if phase == "approach" else 40), "force.z"] = peak
    values.loc[7, "force.z"] = np.nan
    is_gap = (number == DAMAGED[0]) & (cycle == DAMAGED[1]) & (step > 5) & (step < 55)
    return values[~is_gap]


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    root = tmp_path_factory.mktemp("line")
    (logs := root / "line").mkdir()
    values = pd.concat(map(log_values, range(LOGS)))
    for number, rows in values.groupby("number"):
        rows = rows.drop(columns="number")
        rows.to_csv(logs / f"shift{number}.csv", index=False, na_rep="nan")
    jam_s = JAM_NS // 10**9
    labels = [
        f"shift0.csv,{jam_s},,failure,jam",
        "shift1.csv,,,outcome,success",
        "shift2.csv,,,operator,Jane Doe",
        f"shift0.csv,{jam_s - 0.1},{jam_s + 0.1},phase,press",
    ]
    (logs / "labels.csv").write_text("\n".join(["log,start,end,kind,value", *labels]))
    (logs / "broken.csv").write_text("time_ns,force.z\n1,2\n3,oops\n4,5\n5,6\n")
    (logs / "regrasp.toml").write_text(PROFILE)
    answer("run", logs, "--until", "release", "--home", root / "home")
    return Line(root / "home", values)


@pytest.fixture
def line(built, tmp_path, monkeypatch):
    """The home's path has what SQL, a glob and Hive partitions would each take for their own."""
    home = shutil.copytree(built.home, tmp_path / "o'clock [1] log=x" / "home")
    monkeypatch.setenv("REGRASP_HOME", str(home))
    return Line(home, built.values)


def kept(line):
    values = line.values.dropna()
    return values[(values["number"] != DAMAGED[0]) | (values["cycle"] != DAMAGED[1])]


def test_readings_has_each_finite_value_once_with_its_time_and_phase(line):
    found = line.ask(f"SELECT log, time_ns, value, phase FROM readings WHERE channel = '{FORCE}'")
    assert sorted(found) == [
        (
            f"shift{row['number']}.csv",
            row["time_ns"],
            row["force.z"],
            "press" if abs(row["time_ns"] - JAM_NS) <= 2 * STEP_NS else row["phase"],
        )
        for row in kept(line).to_dict("records")
    ]


def test_a_peak_that_the_grid_would_miss_is_found_within_its_phase(line):
    sql = f"SELECT log FROM readings WHERE channel = '{FORCE}' AND value > 40"
    assert answer("query", f"{sql} AND phase = 'press'", "--in", "line@1")["rows"] == [
        {"log": "shift0.csv"}
    ]
    assert sorted(line.ask(sql)) == [("shift0.csv",), ("shift1.csv",)]


def test_stored_extremes_are_those_of_the_readings(line):
    answer("dataset", "create", "trimmed", "line@1", "--trim-start", "0.000000001")
    answer("dataset", "create", "some", "line@1", "--where", "log=shift0")
    columns = "log, channel, min, max, min_ns, max_ns"
    stored, computed = (
        sorted(line.ask(f"SELECT {columns} FROM extremes WHERE channel = '{FORCE}'", pin))
        for pin in ("line@1", "trimmed@1")
    )
    cycles = kept(line).groupby(["number", "cycle"])["force.z"]
    assert sorted(row[2:4] for row in stored) == sorted(
        zip(cycles.min(), cycles.max(), strict=True)
    )
    # The trim takes off each episode's first reading, which is seldom an extreme.
    assert len(set(stored) & set(computed)) > 0.8 * len(stored)
    assert line.ask("SELECT DISTINCT log FROM extremes", "some@1") == [("shift0.csv",)]
    assert "extremes" in answer("dataset", "show", "some@1")["delta_versions"]


def test_the_extremes_of_a_wide_stream_and_of_an_ignored_one_lack_no_channel(tmp_path):
    (logs := tmp_path / "skin").mkdir()
    values = np.random.default_rng(0).normal(size=(40, TAXELS))
    table = pd.DataFrame(values, columns=[f"cell{index}" for index in range(TAXELS)])
    table.assign(time=np.arange(40) / 10).to_csv(logs / "touch.csv", index=False)
    ticks = writing.series(
        "/clock", "rosgraph_msgs/msg/Clock", [{"clock": {"sec": n}} for n in range(40)]
    )
    (logs / "arm.mcap").write_bytes(writing.mcap_bytes([*writing.wrenches(40), *ticks]))
    (logs / "regrasp.toml").write_text("[align]\nrate_hz = 10\n")
    shell("run", logs, "--until", "check", "--home", home := tmp_path / "home")
    ticked = regrasp.query(
        "SELECT max FROM extremes WHERE channel = '/clock:clock.sec'", "skin", home
    )
    assert ticked["max"].to_pylist() == [39]
    assert len(regrasp.query("FROM channels WHERE channel LIKE 'table:%'", "skin", home)) == TAXELS
    found = regrasp.query(
        "SELECT count(*), sum(max) FROM extremes WHERE log = 'touch.csv'", "skin", home
    )
    assert list(found.to_pylist()[0].values()) == pytest.approx([TAXELS, values.max(0).sum()])


def test_a_profile_has_the_quarantined_and_refused_and_its_release_says_why_it_lacks_them(line):
    assert line.ask("SELECT log FROM episodes WHERE quarantined", "line") == [("shift3.csv",)]
    assert line.ask("SELECT count(*) FROM episodes") == [(LOGS * CYCLES - 1,)]
    assert line.ask("SELECT log FROM logs WHERE refused LIKE '%oops%'", "line") == [("broken.csv",)]
    assert line.ask("SELECT log, reason[:3] FROM quarantine", "line") == [("shift3.csv", "gap")]
    assert sorted(line.ask("SELECT log FROM exclusions")) == [("broken.csv",), ("shift3.csv",)]
    for within in "line", "line@1":
        errors = line.ask("SELECT log, kind FROM findings WHERE severity = 'error'", within)
        assert errors == [("shift3.csv", "gap")]


def test_the_views_say_of_failures_what_the_release_does(line):
    data = regrasp.dataset("line@1")
    for within in "line", "line@1":
        assert line.ask(
            "SELECT log, cause FROM episodes WHERE failed AND cause = 'jam'", within
        ) == [("shift0.csv", "jam")]
    assert data.query("FROM labels").to_pylist() == data.labels.to_pylist()
    for cause, count in line.ask("SELECT cause, count(*) FROM episodes GROUP BY 1"):
        name = f"of-{cause}"
        assert (
            answer("dataset", "create", name, "line@1", "--where", f"cause={cause}")["episodes"]
            == count
        )


def test_an_overruled_label_is_marked(built, line, tmp_path):
    (sheet := tmp_path / "review.csv").write_text("log,kind,value\nshift0.csv#2,failure,none\n")
    answer("review", "pull", "line", "--csv", sheet, "--by", "a reviewer")
    answer("run", built.home.with_name("line"), "--until", "check")
    stated = rows_of(line.home / "profiles/line/lake/labels").to_pandas()
    assert stated.query("value == 'jam' and source == 'import'")["in_force"].tolist() == [False]
    assert stated.query("kind == 'phase' and source == 'import'")["in_force"].any()
    standing = stated[stated["in_force"]][["log_id", "kind", "value", "source"]].drop_duplicates()
    in_force = line.ask("SELECT DISTINCT log_id, kind, value, source FROM labels", "line")
    assert sorted(standing.itertuples(index=False, name=None)) == sorted(in_force)


@pytest.mark.parametrize(
    ("options", "cycles"),
    [
        (["--where", "force.z > 40"], {(0, 1), (1, 0)}),
        (["--where", "FORCE.Z>=45 during Insertion"], {(0, 1)}),
        (["--where", "abs(table:force.z) > 40 in phase=insertion"], {(0, 1), (2, 3)}),
        (["--where", "min(force.z) < -1", "--where", "max(*.z) < 10"], {(2, 3)}),
        (
            ["--where", "log=shift1", "--exclude", "force.z ≥ 40 during approach"],
            {(1, 1), (1, 2), (1, 3)},
        ),
        (
            ["--where", "log=shift0", "--where", "max(force.z) < 40 during insertion"],
            {(0, 0), (0, 2), (0, 3)},
        ),
        (["--where", "max(abs(force.z)) > 47"], {(1, 0), (2, 3)}),
        (
            [
                "--query",
                "FROM readings WHERE phase LIKE 'inser%' AND value < -9 AND log != '0abe1ada'",
            ],
            {(2, 3)},
        ),
        (["--where", "force.z == 50"], {(1, 0)}),
        (["--query", "SELECT episode_id FROM extremes ORDER BY max DESC LIMIT 1"], {(1, 0)}),
        (["--query", "SELECT 'shift0.csv' AS log", "--where", "mean(force.z) > 5.4"], {(0, 1)}),
    ],
)
def test_a_dataset_is_chosen_by_its_readings_and_records_the_question(line, options, cycles):
    answer("dataset", "create", "chosen", "line@1", *options)
    assert line.cycles_of("chosen@1") == cycles
    [(recipe,)] = line.ask(
        "SELECT DISTINCT recipe FROM releases WHERE release = 'chosen@1'", "line"
    )
    assert all(question in recipe for question in options[1::2])
    assert options[1] in str(answer("dataset", "show", "chosen@1")["recipe"])


def test_a_query_on_several_sources_sees_them_merged(history):
    sql = "SELECT episode_id, max(value) FROM readings WHERE channel LIKE '%force_z' GROUP BY 1"
    peaks = [row for pin in ("twin@1", "cell@2") for row in regrasp.query(sql, pin).to_pylist()]
    answer(
        "dataset", "create", "top", "twin@1", "cell@2", "--query", f"{sql} ORDER BY 2 DESC LIMIT 6"
    )
    highest = sorted(peaks, key=lambda row: -list(row.values())[1])[:6]
    assert regrasp.query(f"{sql} ORDER BY 2 DESC", "top@1").to_pylist() == highest


@pytest.mark.parametrize(
    ("options", "told"),
    [
        (["--where", "force.z > 40 N"], "Leave out the unit"),
        (["--where", "force.z > 0,5"], 'decimals with "."'),
        (["--where", "force.z > 1 and force.z < 2"], "its own --where"),
        (["--where", "> 4"], "names no channel"),
        (["--where", "z > 4"], "table:torque.z"),
        (["--where", "forse.z > 4"], f"They have: {FORCE}"),
        (["--where", "force.z > 4 during insert"], "They have: insertion"),
        (["--query", "SELECT kind FROM labels"], "episode_id, log_id, log"),
        (["--query", ""], "one SELECT"),
        (["--query", "cause = 'jam'"], "a whole SELECT"),
        (["--query", "SELECT list(episode_id) AS episode_id FROM episodes"], "as text"),
        (["--query", "FROM labels WHERE value NOT ILIKE '%jane doe%'"], "which take real names"),
        (["--query", "FROM labels WHERE value NOT LIKE 'Jane%'"], "may be a name"),
        (["--query", "FROM episodes -- as Ottoline asked"], "may be a name"),
        (["--where", "cause!=none"], "--exclude"),
    ],
)
def test_an_unclear_question_makes_no_dataset(line, options, told):
    assert told in answer("dataset", "create", "chosen", "line@1", *options, status=2)["error"]
    assert not (line.home / "profiles/chosen/releases").exists()


def test_a_channels_name_stays_text():
    name = "/a:it's [0]; DROP"
    assert Comparison.parse(f"{name} > 1").channels_among([name, "/a:other"]) == [name]


@pytest.mark.parametrize(
    ("sql", "told"),
    [
        ("SELECT * FROM reading", "has: episodes, labels, findings, readings, extremes"),
        ("SELEC 1", "SELEC"),
        ("SELECT 1; SELECT 2", "one SELECT"),
        ("COPY episodes TO '{file}'", "one SELECT"),
        ("INSTALL httpfs", "one SELECT"),
        ("/* é */ COPY (PIVOT episodes ON split) TO '{file}'", "one SELECT"),
        ("WITH copied AS (COPY episodes TO '{file}') SELECT 1", "one SELECT"),
        ("SELECT make_timestamp(start_ns) FROM episodes", "nanoseconds"),
        ("SELECT '\udce9'", "a whole SELECT"),
        ("FROM read_text('{file}')", "no file or address"),
    ],
)
def test_a_query_reads_the_views_and_does_nothing_else(line, tmp_path, sql, told):
    (file := tmp_path / "notes.csv").write_text("mine")
    assert told in answer("query", sql.format(file=file), "--in", "line@1", status=2)["error"]
    assert file.read_text() == "mine"


@pytest.mark.parametrize("view", ["readings", "extremes"])
def test_a_misspelt_channel_is_pointed_out(line, view):
    with pytest.warns(UserWarning, match=f'"force.z". There are: {FORCE}'):
        assert line.ask(f"SELECT log AS samples FROM {view} WHERE channel = 'force.z'") == []


def test_a_misspelt_phase_and_a_real_name_are_pointed_out(line):
    with pytest.warns(UserWarning, match='phase "insert". There are: insertion'):
        assert line.ask("FROM readings WHERE phase = 'insert'") == []
    with pytest.warns(UserWarning, match='"Jane Doe", which is stored as person-'):
        assert line.ask("FROM labels WHERE value = 'Jane Doe'") == []


def test_a_part_of_a_logs_real_name_is_refused_in_a_stored_query():
    episode = Episode("e", "id", "withheld-0123456789/run.csv", 0, 1, "day", "train")
    with pytest.raises(regrasp.RegraspError, match=r'"log=\*jane\*"'):
        listed_by(
            "FROM episodes WHERE log NOT LIKE 'Jane%'", None, [episode], {"id": "jane_doe/run.csv"}
        )


def test_an_answer_as_json_keeps_numbers_bytes_and_repeated_columns(line, monkeypatch):
    sql = "SELECT sum(1) AS n, 1.5 AS n, '\\xff'::BLOB AS data, min(start_ns) AS t FROM episodes"
    [row] = answer("query", sql, "--in", "line@1")["rows"]
    assert row == {"n": LOGS * CYCLES - 1, "n_1": 1.5, "data": "/w==", "t": FIRST_DAY_S * 10**9}
    monkeypatch.setattr(command, "MOST_ROWS_AS_JSON", 100)
    assert "LIMIT" in answer("query", "FROM readings", status=2)["error"]
    assert "first 50 of over 100 rows" in shell("query", "FROM readings").text


def test_a_question_opens_no_file_of_a_log_that_cannot_answer_it(line):
    peaks = f"SELECT value FROM readings WHERE channel = '{FORCE}' AND value"
    assert (line.ask(f"{peaks} <= -60"), line.ask(f"{peaks} > 50")) == ([(-60,)], [])
    next(line.home.glob(f"profiles/line/lake/samples/{line.log_id('shift4.csv')[:24]}*")).unlink()
    assert sorted(line.ask(f"{peaks} >= 4.5e1")) == [(45,), (50,)]
    assert line.ask(f"{peaks} < -1") == [(-60,)]
    [(log_id, episode_id)] = line.ask(
        "SELECT log_id, episode_id FROM episodes WHERE cause = 'jam' AND log = 'shift0.csv'"
    )
    for path in line.home.glob("profiles/line/lake/samples/*.parquet"):
        if not path.name.startswith(log_id[:24]):
            path.unlink()
    assert line.ask(f"SELECT max(value) FROM readings r WHERE r.episode_id = '{episode_id}'") == [
        (45,)
    ]


@pytest.mark.parametrize(
    ("sql", "values"),
    [
        ("FROM Readings WHERE 'a' = LOG AND value > 1", {"a"}),
        (
            "FROM readings WHERE log IN ('a', 'b') UNION FROM readings WHERE log = 'c'",
            {"a", "b", "c"},
        ),
        ("FROM readings WHERE log = 'a' OR value > 1", None),
        ("FROM readings WHERE log NOT IN ('a')", None),
        ("FROM readings WHERE log = 'a' COLLATE NOCASE", None),
        ("FROM readings WHERE log = 'a' AND value > (SELECT avg(value) FROM readings)", None),
        ("FROM episodes e WHERE EXISTS (FROM readings WHERE e.log = 'a')", None),
        ("FROM readings, episodes WHERE episodes.log = 'a'", None),
        ("FROM readings WHERE log = 'a' UNION FROM query_table('readings')", None),
        ("FROM readings r(log, x) WHERE log = 'a'", None),
    ],
)
def test_files_are_skipped_only_where_the_query_plainly_needs_none_of_their_rows(sql, values):
    [(tree,)] = duckdb.connect().execute("SELECT json_serialize_sql(?)", [sql]).fetchall()
    assert fixed_texts(json.loads(tree), "readings", "log") == (values or set())


def test_a_models_fit_can_ask_nothing_of_the_held_out_episodes(line):
    release = find_release(Home.at(), "line@1")
    first = release.part("episodes")["episode_id"][0].as_py()
    data = Dataset(release.only([first]))
    assert data.query("SELECT DISTINCT episode_id FROM readings")[0].to_pylist() == [first]
    assert data.query("SELECT DISTINCT episode_id FROM extremes")[0].to_pylist() == [first]
    with pytest.raises(regrasp.RegraspError, match="samples does not exist"):
        data.query("FROM samples")

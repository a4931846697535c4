"""An export says what it is and whom to credit, and is read again as the release that it was."""

import json
import shutil
from dataclasses import replace

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import yaml

import regrasp
from regrasp.core.errors import LabelsError
from regrasp.core.labels.kinds import EXPORTED
from regrasp.core.labels.precedence import in_force
from regrasp.ingest.labels.exported import with_exported
from regrasp.ingest.labels.imports import import_labels
from regrasp.profile.load import parse_profile
from regrasp.releases.export.card import _limits
from regrasp.storage.home import Home
from regrasp.storage.release import open_release
from tests.cell import add_labels, run_name, start_s, write_cell
from tests.engine.driving import released
from tests.shell import answer

pytestmark = pytest.mark.slow

PAUSED, PAUSE_S = 6, 100
AS_DRAFTED = "[rules]\nuse = []\n[labels]\nby_example = false"
RULE = """
from regrasp.core.records import Label

def halfway(log, episodes):
    return [Label("halfway", "there", start + 10**9, start + 10**9) for start, _ in episodes]
"""
STATED = """
[dataset]
title = "Jams & drops | 50% <b>"
authors = ["Ada Byron", "Acme Ltd"]
licence = "cc by 4.0"
doi = "https://doi.org/10.5281/zenodo.12"
"""


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    """Eight runs, of which one falls silent after two seconds, exported to `apart`."""
    root = tmp_path_factory.mktemp("again")
    cell = write_cell(root / "cell", 8)
    header, *rows = (cell / run_name(PAUSED)).read_text().splitlines()
    later = (row.split(",", 1) for row in rows[40:])
    rows[40:] = (f"{float(time) + PAUSE_S:.2f},{values}" for time, values in later)
    (cell / run_name(PAUSED)).write_text("\n".join([header, *rows, ""]))
    kept = [row for row in (cell / "labels.csv").read_text().split("\n") if ",group," not in row]
    (cell / "labels.csv").write_text("\n".join(row for row in kept if run_name(PAUSED) not in row))
    add_labels(cell, f"{run_name(PAUSED)},{start_s(PAUSED) + PAUSE_S + 6},,failure,jam")
    add_labels(cell, f"{run_name(0)},{start_s(0) + 1},{start_s(0) + 2.5},phase,lift")
    settings = '[checks]\nseverity = { gap = "info" }\n[rules]\ncustom = ["mine:halfway"]\n'
    (cell / "regrasp.toml").write_text(settings)
    (root / "home/rules").mkdir(parents=True)
    (root / "home/rules/mine.py").write_text(RULE)
    export(root, released(cell, root / "home"), "apart", "--format", "lerobot")
    return root


def export(root, pin, name, *options):
    return answer("dataset", "export", pin, root / name, *options, "--home", root / "home")


def names_in(folder):
    """The name that each exported episode has as a log, by its id in the release."""
    rows = pq.read_table(folder / "meta/regrasp/episode_map.parquet").to_pylist()
    return {
        row["episode_id"]: f"{row['folder']}/episode_{row['episode_index']:06}".removeprefix("./")
        for row in rows
    }


def imported(folder, profile_text=AS_DRAFTED):
    profile, sources = parse_profile(profile_text, ""), regrasp.find_logs(folder)
    return with_exported(import_labels(folder, sources, profile.labels), sources, profile)


def test_a_run_on_the_export_has_its_labels_groups_and_splits(root):
    first = regrasp.dataset("cell@1", root / "home")
    again = regrasp.dataset(released(root / "apart", root / "other"), root / "other")
    names = names_in(root / "apart")

    def said(data, name_of):
        placed = {(name_of(row), row["group"], row["split"]) for row in data.episodes.to_pylist()}
        labels = (row for row in data.labels.to_pylist() if row["kind"] not in ("group", "split"))
        facts = ("kind", "value", "source", "confidence")
        return placed, sorted((name_of(row), *map(row.get, facts)) for row in labels)

    placed, labels = said(again, lambda row: row["log"])
    assert (placed, labels) == said(first, lambda row: names[row["episode_id"]])
    assert {label[3] for label in labels} == {"import", "rule"}
    assert len({split for *_, split in placed}) > 1

    def force_at_onsets(data, channel):
        for label in data.query(
            "FROM labels WHERE kind = 'failure' AND source = 'import'"
        ).to_pylist():
            steps = data.signals(episode=label["episode_id"])
            yield steps[channel][
                int(steps["time_ns"].to_numpy().searchsorted(label["start_ns"]))
            ].as_py()

    expected = sorted(force_at_onsets(first, "table:force_z"))
    assert sorted(force_at_onsets(again, "observation.state:table:force_z")) == pytest.approx(
        expected
    )
    assert len(expected) == 2


def test_one_dataset_and_a_held_out_folder_alone_have_the_same(root):
    export(root, "cell@1", "whole", "--format", "lerobot", "--with-held-out")
    apart, whole = imported(root / "apart"), imported(root / "whole")
    in_whole = names_in(root / "whole")
    assert not apart.warnings
    for episode_id, name in names_in(root / "apart").items():
        assert apart.by_log[name] == whole.by_log[in_whole[episode_id]]
    alone = imported(root / "apart/test").by_log
    assert alone["episode_000000"] == apart.by_log["test/episode_000000"]


def test_the_users_labels_have_the_say_and_a_guess_never_becomes_truth(root, tmp_path):
    folder = shutil.copytree(root / "apart", tmp_path / "copy")
    file = folder / "meta/regrasp/labels.parquet"
    rows = pq.read_table(file).to_pylist()
    for row in (row for row in rows if row["kind"] == "failure"):
        row["source"] = "model" if row["log"] == run_name(PAUSED) else "review"
    pq.write_table(pa.Table.from_pylist(rows), file)
    names = {row["log"]: names_in(folder)[row["episode_id"]] for row in rows}

    def failures(log, *profile):
        labels = imported(folder, *profile).by_log[names[log]]
        return {(own.value, own.source) for own in labels if own.kind == "failure"}

    assert failures(run_name(PAUSED)) == {("jam", "model")}
    assert failures(run_name(7)) == {("jam", "import")}
    assert failures(run_name(PAUSED), "") == set()
    assert "guesses anew" in imported(folder, "").warnings[0]
    (folder / "labels.csv").write_text(f"log,kind,value\n{names[run_name(7)]},failure,none\n")
    assert failures(run_name(7)) == {("none", "import")}
    assert "outcome" not in {own.kind for own in imported(folder).by_log[names[run_name(7)]]}

    moved = shutil.move(folder / "test", tmp_path / "moved")
    assert "splits are not known" in imported(moved).warnings[0]
    file.write_bytes(b"PAR1")
    with pytest.raises(LabelsError, match="missing or damaged"):
        imported(folder)


def test_a_guess_that_the_export_brings_is_not_made_twice(root):
    brought = next(iter(imported(root / "apart").by_log.values()))
    [halfway] = (label for label in brought if label.kind == "halfway")
    again = replace(halfway, version=halfway.version.removesuffix(EXPORTED), start_ns=0)
    new = [replace(again, kind="gait_phase"), replace(again, version="theirs:halfway")]
    assert set(in_force([*brought, again, *new])) == {*brought, *new}


def test_the_card_and_the_citation_follow_the_profile_as_it_is_now(root):
    assert "No author and no licence" in export(root, "cell@1", "bare")["warnings"][-1]
    assert "**Authors:** not stated" in (root / "bare/README.md").read_text()
    assert "creator" not in json.loads((root / "bare/croissant.json").read_text())
    assert "regrasp pack" in answer("inspect", root / "bare", status=2)["error"]

    with (root / "cell/regrasp.toml").open("a") as profile:
        profile.write(STATED)
    assert released(root / "cell", root / "home") == "cell@1"
    answer("dataset", "create", "jams", "cell@1", "--where", "cause=jam", "--home", root / "home")
    assert not export(root, "jams@1", "cited", "--url", "example.org/jams")["warnings"]
    cff = yaml.safe_load((root / "cited/CITATION.cff").read_text())
    assert cff["authors"] == [{"given-names": "Ada", "family-names": "Byron"}, {"name": "Acme Ltd"}]
    stated = "CC-BY-4.0", "10.5281/zenodo.12", "https://example.org/jams"
    assert (cff["license"], cff["doi"], cff["url"]) == stated
    bibtex = (root / "cited/CITATION.bib").read_text()
    assert "author = {Byron, Ada and {Acme Ltd}}" in bibtex
    assert r"Jams \& drops {\textbar} 50\%" in bibtex
    _, metadata, card = (root / "cited/README.md").read_text().split("---\n", 2)
    assert yaml.safe_load(metadata)["license"] == "cc-by-4.0"
    assert r"# Jams \& drops \| 50% \<b\>" in card
    assert "| failure | `import`: given with the logs | 2 | 2 | jam |" in card
    croissant = json.loads((root / "cited/croissant.json").read_text())
    assert [one["name"] for one in croissant["creator"]] == ["Ada Byron", "Acme Ltd"]


def test_the_card_counts_the_validation_split_as_learned_from(root):
    episodes = pa.table({"episode_id": [*"abc"], "split": ["train", "validation", "test"]})
    failures = {"episode_id": [*"abc"], "value": ["jam", "slip", "drop"]}
    labels = pa.table(failures | {"kind": ["failure"] * 3, "source": ["import"] * 3})
    said = " ".join(_limits(open_release(Home.at(root / "home"), "cell@1"), episodes, labels))
    assert "only in the test split: drop." in said
    assert "the test split lacks: jam, slip." in said


def test_a_merge_claims_no_licence_that_one_of_its_sources_lacks(history, tmp_path):
    with (history.folder / "regrasp.toml").open("a") as profile:
        profile.write(STATED)
    answer("dataset", "create", "both", "cell@1", "twin@1")
    answer("dataset", "export", "both@1", tmp_path / "out")
    cff = yaml.safe_load((tmp_path / "out/CITATION.cff").read_text())
    assert len(cff["authors"]) == 2
    assert not {"license", "doi"} & cff.keys()
    assert "| twin | not stated | not stated |" in (tmp_path / "out/README.md").read_text()

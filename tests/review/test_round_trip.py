import csv
import shutil
from dataclasses import replace
from datetime import UTC, datetime

import dagster as dg
import pytest

import regrasp
from regrasp.core.labels.precedence import labels_of_episode
from regrasp.core.records import Episode, Label
from regrasp.review.verdicts import Review, StandingReview, agreement_of
from regrasp_assets.resources import profiles
from regrasp_jobs.definitions import definitions_for
from tests.cell import cause_of, run_name, start_s, write_cell
from tests.shell import answer

pytestmark = pytest.mark.slow

RUNS = 36
UNLABELLED = [run_name(index) for index in range(RUNS) if index % 5 == 0]


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    root = tmp_path_factory.mktemp("reviewed")
    labels = write_cell(root / "cell", RUNS) / "labels.csv"
    rows = labels.read_text().splitlines(keepends=True)
    labels.write_text("".join(row for row in rows if "group" in row or row[:11] not in UNLABELLED))
    answer("run", root / "cell", "--until", "release", "--home", root / "home")
    return root


@pytest.fixture
def cell(released, tmp_path, monkeypatch):
    shutil.copytree(released, tmp_path, dirs_exist_ok=True)
    monkeypatch.setenv("REGRASP_HOME", str(tmp_path / "home"))
    monkeypatch.delenv("LABEL_STUDIO_URL", raising=False)
    monkeypatch.chdir(tmp_path)
    return tmp_path / "cell"


def failures(pin, log):
    rows = regrasp.dataset(pin).labels.to_pylist()
    return [row for row in rows if (row["log"], row["kind"]) == (log, "failure")]


def review(cell, name, *rows):
    path = cell.parent / "mine.csv"
    path.write_text("\n".join(["log;start_s;end_s;kind;value", *rows, ""]))
    return answer("review", "pull", "--csv", path, "--by", name)


def test_the_sensor_runs_a_profile_once_for_each_new_review(cell):
    def tick(cursor):
        definitions = definitions_for(cell.parent / "home")
        with (
            dg.instance_for_test() as instance,
            dg.partition_loading_context(dynamic_partitions_store=instance),
            dg.build_sensor_context(
                instance, cursor, definitions=definitions, resources=definitions.resources
            ) as context,
        ):
            instance.add_dynamic_partitions(profiles.name, ["cell"])
            result = definitions.resolve_sensor_def("new_reviews").evaluate_tick(context)
        return [each.partition_key for each in result.run_requests], result.cursor

    assert tick(None)[0] == []
    review(cell, "first shift", f"{UNLABELLED[0]};2;;failure;jam")
    requested, cursor = tick(None)
    assert (requested, tick(cursor)[0]) == (["cell"], [])


def test_the_labeller_tells_the_story_of_the_episodes_that_nobody_labelled(cell):
    for log in UNLABELLED:
        [failure] = failures("cell@1", log)
        assert (failure["source"], failure["value"]) == ("model", cause_of(int(log[4:7])) or "none")
        assert 0 < failure["confidence"] < 1


def test_labels_of_the_test_split_never_reach_the_labeller(cell):
    episodes = regrasp.dataset("cell@1").episodes.to_pylist()
    held_out = next(
        e["log"] for e in episodes if e["split"] == "test" and e["log"] not in UNLABELLED
    )
    review(cell, "A", f"{held_out};1;;failure;fire")
    answer("run", cell, "--until", "release")
    assert failures("cell@2", UNLABELLED[0]) == failures("cell@1", UNLABELLED[0])


def test_a_corrected_spreadsheet_flows_into_the_next_release_once(cell):
    sent = answer("review", "push", "--episodes", 3)["episodes"]
    assert {each["log"] for each in sent} < set(UNLABELLED)
    assert "may hold someone's work" in answer("review", "push", status=2)["error"]
    assert "signed" in answer("review", "pull", status=2)["error"]
    sheet, log = cell.parent / "cell-review.csv", sent[0]["log"]
    rows = [row for row in csv.reader(sheet.read_text("utf-8-sig").splitlines()) if row[0] != log]
    with sheet.open("w", newline="") as file:
        csv.writer(file).writerows(
            [*rows, [log, "", "", "reviewer", "Lead"], [log, "2.5", "", "failure", "=snag"]]
        )
    pulls = [answer("review", "pull") for _ in range(2)]
    assert [each["new"] for each in pulls] == [1, 0]
    assert answer("run", cell, "--until", "release")["logs"]["new"] == 0
    [failure] = failures("cell@2", log)
    assert (failure["value"], failure["source"], failure["version"].split()[0]) == (
        "=snag",
        "review",
        pulls[0]["reviewers"][0]["pseudonym"],
    )
    assert failure["start_ns"] == start_s(int(log[4:7])) * 10**9 + 2_500_000_000
    assert failures("cell@1", log)[0]["source"] == "model"
    answer("review", "push", "--second-opinion", "--csv", "second.csv")
    assert "'=snag" in (cell.parent / "second.csv").read_text()


def test_a_disagreement_is_sent_back_until_a_majority_settles_it(cell):
    log = run_name(1)
    review(cell, "A", f"{log};2,0;;failure;jam")
    agreement = review(cell, "B", f"{log};5,0;;failure;jam")["agreement"]
    assert (agreement["share"], len(agreement["disputed"])) == (0, 1)
    assert answer("review", "push")["episodes"][0] | {"episode": 0, "doubt": 0} == {
        "episode": 0,
        "doubt": 0,
        "log": log,
        "disputed": True,
        "alarms": 0,
    }
    agreement = review(cell, "C", f"{log};2,3;;failure;jam")["agreement"]
    assert (agreement["share"], agreement["disputed"]) == (pytest.approx(1 / 3), [])


@pytest.mark.parametrize(
    ("row", "named"),
    [
        ("run-999.csv;1;;failure;jam", "run-999"),
        ("run-001.csv;60;;failure;jam", "0 to 7.950 s"),
        ("run-001.csv;;;outcome;maybe", "maybe"),
    ],
)
def test_a_wrong_row_is_named_and_nothing_is_taken(cell, row, named):
    (path := cell.parent / "wrong.csv").write_text(
        f"log;start_s;end_s;kind;value\nrun-002.csv;;;outcome;ok\n{row}\n"
    )
    error = answer("review", "pull", "--csv", path, "--by", "A", status=2)["error"]
    assert "line 3" in error
    assert named in error
    assert not (cell.parent / "home/profiles/cell/reviews").exists()


def test_an_erasure_takes_the_reviews_too(cell):
    review(cell, "A", f"{run_name(1)};2;;failure;marker4711")
    answer("run", cell, "--until", "release")
    answer("review", "push", "--second-opinion")
    erased = answer("erase", run_name(1), "--reason", "request 1")
    assert str(cell.parent / "cell-review.csv") in str(erased)
    files = [each for each in (cell.parent / "home").rglob("*") if each.is_file()]
    assert not [each for each in files if b"marker4711" in each.read_bytes()]


def test_a_review_speaks_of_its_own_episode_only():
    imported = [
        Label("failure", "slip", 5, 5),
        Label("failure", "jam", 15, 15),
        Label("recovery", "retry", 6, 8),
    ]
    said = Review.of(Episode("e", "l", "log", 0, 9, "", "train"), "A", datetime.now(UTC), [])
    labels = [*imported, *StandingReview(said, is_disputed=False).labels("A")]
    assert [(x.kind, x.value) for x in labels_of_episode(labels, 0, 9)] == [
        ("failure", "none"),
        ("reviewed", "A"),
    ]
    assert [each.value for each in labels_of_episode(labels, 10, 19)] == ["jam"]


def test_kappa_allows_for_chance():
    def said(episode, reviewer, outcome):
        review = Review(
            "", "", 0, 9, reviewer, datetime.now(UTC), (Label("outcome", outcome, 0, 9),)
        )
        return replace(review, episode_id=str(episode))

    pairs = ["ss", "ss", "ff", "sf"]
    agreement = agreement_of(
        said(n, who, x) for n, pair in enumerate(pairs) for who, x in zip("AB", pair, strict=True)
    )
    by_chance = (5 / 8) ** 2 + (3 / 8) ** 2
    assert agreement.kappa == pytest.approx((0.75 - by_chance) / (1 - by_chance))

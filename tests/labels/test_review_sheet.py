from dataclasses import replace
from datetime import UTC, datetime

import pytest

from regrasp.home import Home
from regrasp.profile.schema import Profile
from regrasp.records import Episode, Label
from regrasp.review import store
from regrasp.review.sheet import names_of, read_sheet, write_sheet
from regrasp.review.verdicts import Review


def episode(log, number=0):
    return Episode(f"episode-{number}", "0" * 64, log, 0, 10**10, "", "train")


@pytest.mark.parametrize(
    "logs", [["run.csv", "Run.csv"], ["pru\u0308fung.csv"], ["=a.csv", "'=a.csv"]], ids=ascii
)
def test_each_review_comes_back_to_its_own_episode(tmp_path, logs):
    episodes = [episode(log, number) for number, log in enumerate(logs)]
    causes = {each.episode_id: f"cause{number}" for number, each in enumerate(episodes)}
    labels = {key: [Label("failure", cause)] for key, cause in causes.items()}
    write_sheet(tmp_path / "sheet.csv", episodes, names_of(episodes), labels)
    reviews = read_sheet(tmp_path / "sheet.csv", episodes, Profile(), "Ann")
    assert {each.episode_id: each.failures[0].value for each in reviews} == causes


def test_reviews_that_say_nothing_new_cost_one_reading_of_their_log(tmp_path, monkeypatch):
    folder, at = Home.at(tmp_path).folder("cell"), datetime(2026, 1, 1, tzinfo=UTC)
    reviews = [Review.of(episode("run.csv", number), "Ann", at, []) for number in range(5)]
    assert store.add_reviews(folder, [*reviews, replace(reviews[0], reviewer="ANN")]) == reviews
    load_log, readings = store.load_log, []
    monkeypatch.setattr(store, "load_log", lambda *to: readings.append(to) or load_log(*to))
    assert (store.add_reviews(folder, reviews), len(readings)) == ([], 1)

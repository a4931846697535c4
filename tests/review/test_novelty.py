"""Which review stands follows from the sheets, and not from their files' times or their order."""

import os
import shutil
from itertools import permutations

import pytest

from regrasp.profile.schema import Profile
from regrasp.review import store
from regrasp.review.novelty import novelty_of
from regrasp.review.placement import names_of
from regrasp.review.sheet import write_sheet
from regrasp.review.verdicts import verdicts_of
from regrasp.storage.home import Home
from tests.review.test_sheet import EPISODES, LABELS, read


def sheet(path, cause, sent_ms=1):
    """A pushed sheet in which the cause was corrected."""
    write_sheet(path, EPISODES[:1], names_of(EPISODES), LABELS, Profile())
    text = path.read_text("utf-8-sig").replace("slip", cause)
    before, _, after = text.partition(" sent ")
    path.write_text(f"{before} sent {sent_ms}{after.lstrip('0123456789')}")
    return path


def pull(home, path, by="Ann", *, again=False):
    """How many reviews are new, overtaken and doubtful."""
    novelty = novelty_of(Home.at(home).folder("cell"), read(path, by), again=again)
    store.add_reviews(Home.at(home).folder("cell"), novelty.new)
    return len(novelty.new), len(novelty.overtaken), len(novelty.doubtful)


def standing(home):
    [verdict] = verdicts_of(store.all_reviews(Home.at(home).folder("cell")))
    return verdict.review.failures[0].value


def test_a_copy_is_no_new_review_and_overrules_no_later_one(tmp_path):
    path = sheet(tmp_path / "sheet.csv", "jam")
    assert pull(tmp_path, path) == (1, 0, 0)
    old = shutil.copy(path, tmp_path / "old.csv")
    assert pull(tmp_path, old, "ANN") == (0, 0, 0)
    path.write_text(path.read_text().replace("jam", "drop"))
    assert pull(tmp_path, path) == (1, 0, 0)
    old.write_text(old.read_text().replace("2.504999999", "2.5"))
    assert (pull(tmp_path, old), standing(tmp_path)) == ((0, 1, 0), "drop")
    assert (pull(tmp_path, old, again=True), standing(tmp_path)) == ((1, 0, 0), "jam")


def test_a_reviewers_last_sheet_stands_in_whatever_order_they_are_pulled(tmp_path):
    causes = enumerate(["jam", "drop", "jam"], 1)
    sheets = [sheet(tmp_path / f"{sent_ms}.csv", cause, sent_ms) for sent_ms, cause in causes]
    for number, order in enumerate(permutations(sheets)):
        for path in order:
            path.touch()
            pull(tmp_path / f"home-{number}", path)
        assert standing(tmp_path / f"home-{number}") == "jam"


@pytest.mark.parametrize(("sent_ms", "cause"), [(1, "jam"), (2, "drop")])
def test_a_dispute_ends_alike_in_whatever_order_it_is_pulled(tmp_path, sent_ms, cause):
    early, late = sheet(tmp_path / "a.csv", "jam"), sheet(tmp_path / "b.csv", "drop", sent_ms)
    late.write_text(late.read_text().replace("2.504999999", "2.9"))
    for number, order in enumerate(permutations([(early, "Ann"), (late, "Bo")])):
        for path, by in order:
            pull(tmp_path / f"home-{number}", path, by)
        assert standing(tmp_path / f"home-{number}") == cause


def test_an_earlier_save_of_the_same_sheet_is_not_taken_in_silence(tmp_path):
    os.utime(draft := sheet(tmp_path / "draft.csv", "jam"), (0, 0))
    pull(tmp_path, sheet(tmp_path / "final.csv", "drop"))
    assert (pull(tmp_path, draft), standing(tmp_path)) == ((0, 0, 1), "drop")

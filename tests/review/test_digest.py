"""A release's digest stands for its data, in any home and at any time."""

import os
import shutil
from dataclasses import replace

import pyarrow as pa
import pytest

import regrasp
from regrasp.privacy.stand_ins import pseudonym, withheld
from regrasp.releases.publish import publish, seal
from regrasp.storage.files import RowHash
from regrasp.storage.home import Home
from regrasp.storage.manifest import PARTS, hash_of_stand_ins, release_digest, stored_hashes
from regrasp.storage.release import find_release
from tests.cell import add_labels, run_name, write_cell
from tests.engine.driving import released
from tests.shell import answer


def links(groups, key):
    rows = [{"episode_id": str(n), "group": withheld(name, key)} for n, name in enumerate(groups)]
    episodes = pa.Table.from_pylist(rows, PARTS["episodes"])
    return hash_of_stand_ins(episodes, PARTS["labels"].empty_table())


def test_which_episodes_share_a_stand_in_is_data_and_its_digits_are_not():
    assert links("aab", b"one") == links("aab", b"two") != links("abb", b"one")


def test_rows_with_a_stand_in_have_a_second_hash_that_no_key_or_batching_changes():
    def halves(key, cut, *more):
        rows = pa.table({"text": ["idle", f"by {pseudonym('Jane', key)}", "idle", *more]})
        return RowHash().update(rows[:cut]).update(rows[cut:]).hexdigest().split(":")

    assert halves(b"one", 0) == halves(b"one", 1) == halves(b"one", 2)
    assert halves(b"one", 0)[0] != halves(b"two", 0)[0]
    assert halves(b"one", 0)[1] == halves(b"two", 0)[1] != halves(b"one", 0, "busy")[1]


@pytest.mark.slow
def test_two_homes_give_one_digest_and_a_changed_name_is_still_released(tmp_path):
    logs = write_cell(tmp_path / "one" / "cell", 3)
    header, *lines = (logs / run_name(0)).read_text().splitlines()
    named = [f"{header},operator", *(f"{line},Jane Doe" for line in lines)]
    (logs / run_name(0)).write_text("\n".join([*named, ""]))
    labels = logs / "labels.csv"
    labels.write_text(labels.read_text().replace("day-1", "Kowalczyk"))
    add_labels(logs, f"{run_name(2)},,,operator,Jane Doe")
    add_labels(logs, f"{run_name(0)},,,object,Red box", f"{run_name(1)},,,object,red box")
    theirs = shutil.copytree(logs, tmp_path / "elsewhere" / "cell")
    header, *rows = labels.read_text().splitlines()
    (theirs / "labels.csv").write_text("\r\n".join([header, *rows[::-1], ""]))
    reviews, homes = [("Ann", "jam"), ("Bo", "drop")], []
    for folder, order in (logs, reviews), (theirs, reviews[::-1]):
        homes.append(home := folder.with_name("home"))
        released(folder, home)
        for reviewer, cause in order:
            sheet = folder.with_name(f"{reviewer}.csv")
            sheet.write_text(f"log,start_s,kind,value\n{run_name(1)},2,failure,{cause}\n")
            os.utime(sheet, (len(homes), len(homes)))
            answer("review", "pull", "--csv", sheet, "--by", reviewer, "--home", home)
        assert released(folder, home) == "cell@2"
    ours, other = (regrasp.dataset("cell@2", home=home) for home in homes)
    assert ours.digest == other.digest != regrasp.dataset("cell@1", home=homes[0]).digest
    assert ours.episodes["group"] != other.episodes["group"]
    assert ":" in "".join(
        find_release(Home.at(homes[0]), "cell").part("files")["row_hash"].to_pylist()
    )

    labels.write_text(labels.read_text().replace("Jane Doe", "John Roe"))
    assert released(logs, homes[0]) == "cell@3"
    answer("erase", run_name(1), "--reason", "asked", "--home", homes[0])
    assert answer("verify", "cell@3", "--home", homes[0])["ok"]


@pytest.mark.slow
def test_a_release_that_was_hashed_the_old_way_is_not_made_again(shifts):
    add_labels(shifts, "log,start,end,kind,value", "early.csv,,,outcome,success")
    made = find_release(Home.at(), released(shifts, shifts.with_name("home")))
    old = replace(made.manifest, digest_version=1)
    old = replace(old, digest=release_digest(stored_hashes(old, made.part).values()))
    assert old.digest != made.digest
    seal(made.folder, old, overwrite=True)
    parts = {name: made.part(name) for name in PARTS}
    about = old.profile_toml, old.channels, old.failed_checks, old.suites
    assert publish(made.folder, parts, *about).manifest == old
    changed = publish(made.folder, parts | {"labels": parts["labels"][1:]}, *about)
    assert changed.digest == release_digest(stored_hashes(changed.manifest, changed.part).values())
    assert changed.manifest.digest_version == 2

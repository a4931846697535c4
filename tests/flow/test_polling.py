"""A poll of the source. Its pages are made small, so that a few hundred files are many."""

import os
import random
import shutil
import sqlite3
import time
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import pytest

from regrasp.core.errors import RegraspError
from regrasp.flow.polling import poll_source
from regrasp.ingest.own_output import EXPORT_FILE, EXPORT_MARK
from regrasp.ingest.watching import bucket as in_bucket
from regrasp.ingest.watching import disk, watch
from regrasp.ingest.watching.index import Kind
from regrasp.storage import outages
from regrasp.storage.bucket import Store
from regrasp.storage.home import Home, ProfileFolder
from tests.releases.faulty_s3 import Bucket, serving

PAGE, SLICE_PAGES = 20, 2
NAMES = [
    f"{robot}/day-{day}/run-{run:02}.csv" for robot in "ab" for day in range(6) for run in range(12)
]
SWEEP_POLLS = 5
HOUR_S = 3600


@dataclass
class Source:
    folder: ProfileFolder
    root: Path
    bucket: Bucket | None = None

    def write(self, *names, data=b"1"):
        for name in names:
            if self.bucket:
                self.bucket.objects[f"logs/{name}"] = data
            else:
                (self.root / name).parent.mkdir(parents=True, exist_ok=True)
                (self.root / name).write_bytes(data)

    def delete(self, name):
        self.bucket.objects.pop(f"logs/{name}") if self.bucket else (self.root / name).unlink()

    def set_up(self, source, more=""):
        self.folder.path.mkdir(parents=True, exist_ok=True)
        self.folder.profile_file.write_text(f'[logs]\nsource = "{source}"\n{more}')

    def poll(self, settle_s=0, budget_s=60):
        return poll_source(self.folder, settle_s, budget_s)

    def keys(self, polls, **options):
        """Each fingerprint that some polls give, in order. Each but a known one starts a run."""
        return list(dict.fromkeys(self.poll(**options).fingerprint for _ in range(polls)))

    def afresh(self):
        """What a profile without an index finds."""
        other = Source(self.folder.home.folder("other"), self.root)
        shutil.rmtree(other.folder.path, ignore_errors=True)
        other.folder.path.mkdir()
        shutil.copy(self.folder.profile_file, other.folder.profile_file)
        return other.poll()


@pytest.fixture
def on_disk(tmp_path, monkeypatch):
    monkeypatch.setattr(watch, "SLICE_PAGES", SLICE_PAGES)
    monkeypatch.setattr(disk, "PAGE", PAGE)
    monkeypatch.setattr(disk, "ACTIVE", {Kind.FOLDER: 4, Kind.FILE: 2, Kind.LABELS: 2})
    source = Source(Home.at(tmp_path / "home").folder("cell"), tmp_path / "logs")
    source.set_up(source.root)
    return source


@pytest.fixture
def in_s3(on_disk, monkeypatch):
    monkeypatch.setattr(in_bucket, "PAGE", PAGE)
    monkeypatch.setattr(in_bucket, "ACTIVE", 3)
    monkeypatch.setattr(outages, "RETRY_WAITS_S", (0, 0))
    with serving() as (on_disk.bucket, settings):
        for name, value in settings.items():
            monkeypatch.setenv(name, value)
        Store.clear_instance_cache()
        on_disk.set_up("s3://robots/logs")
        yield on_disk
        Store.clear_instance_cache()


@pytest.fixture(params=["on_disk", "in_s3"])
def source(request):
    source = request.getfixturevalue(request.param)
    source.write(*NAMES, "labels.csv")
    return source


def test_a_first_sweep_in_slices_starts_one_run_and_so_does_no_idle_poll(source):
    first = source.poll(budget_s=0)
    assert (first.is_listed, first.newest_ns) == (False, None)
    assert 0 < first.files < len(NAMES)
    assert source.keys(10, budget_s=0) == [None, key := source.afresh().fingerprint]
    assert source.keys(SWEEP_POLLS) == [key]
    assert source.poll().files == len(NAMES) + 1


def test_new_logs_at_the_end_and_edited_labels_show_in_the_next_poll(source):
    keys = [source.poll().fingerprint]
    for name in "b/day-5/run-12.csv", "b/day-6/run-00.csv", "labels.csv":
        source.write(name, data=b"new")
        keys += source.keys(1)
        assert keys[-1] == source.afresh().fingerprint
    assert len(set(keys)) == len(keys)


@pytest.mark.slow
def test_any_change_anywhere_is_found_within_two_sweeps(source):
    chance, names = random.Random(0), set(NAMES)
    seen = {source.poll().fingerprint}
    for turn in range(3):
        name = chance.choice(sorted(names))
        if turn % 3 == 0:
            source.delete(name)
            names.remove(name)
        elif turn % 3 == 1:
            source.write(name, data=b"replaced")
        else:
            source.write(late := name.replace("run-", "late/"))
            names.add(late)
        [key] = set(source.keys(2 * SWEEP_POLLS)) - seen
        assert (key, source.poll().files) == (source.afresh().fingerprint, len(names) + 1)
        seen.add(key)


def test_a_change_of_every_file_starts_one_run(source):
    before = source.poll().fingerprint
    source.write(*NAMES, data=b"again")
    assert source.keys(12, budget_s=0) == [before, source.afresh().fingerprint]


def test_an_idle_poll_asks_a_bucket_no_more_when_it_holds_more(in_s3):
    def idle_requests():
        in_s3.poll()
        before = in_s3.bucket.requests
        in_s3.poll()
        return in_s3.bucket.requests - before

    in_s3.write(*NAMES)
    few = idle_requests()
    in_s3.write(*(f"{name}.{number}" for name in NAMES for number in range(4)))
    shutil.rmtree(in_s3.folder.cache)
    assert idle_requests() == few < 12


def test_a_growing_file_counts_once_it_has_settled(on_disk, monkeypatch):
    def poll_later(hours):
        monkeypatch.setattr(time, "time_ns", lambda: now_ns + hours * HOUR_S * 10**9)
        return on_disk.poll(HOUR_S).fingerprint

    on_disk.write(*NAMES)
    now_ns = time.time_ns()
    assert poll_later(0) is None
    assert (first := poll_later(2))
    on_disk.write("b/day-5/run-12.csv", NAMES[-1], data=b"growing")
    assert poll_later(0) == first != poll_later(2)


def test_only_logs_count_as_the_newest(on_disk):
    on_disk.set_up(on_disk.root, 'run_table = "runs.csv"\n[labels]\nfile = "truth.csv"')
    on_disk.write("a.csv")
    time.sleep(0.02)
    on_disk.write("labels.csv", "regrasp.toml", "truth.csv", "runs.csv")
    assert on_disk.poll().newest_ns == (on_disk.root / "a.csv").stat().st_ctime_ns


def test_labels_outside_the_source_count(on_disk):
    on_disk.write("a.csv")
    for source, more, labels in (
        (on_disk.root, '[labels]\nfile = "../truth.csv"', "../truth.csv"),
        (on_disk.root / "a.csv", "", "labels.csv"),
    ):
        on_disk.set_up(source, more)
        before = on_disk.poll().fingerprint
        on_disk.write(labels)
        assert len({None, before, on_disk.poll().fingerprint}) == 3


def test_what_regrasp_wrote_among_the_logs_starts_no_run(source):
    before = source.poll()
    source.write(f"b/out/{EXPORT_FILE}", "b/out/data.csv", data=EXPORT_MARK)
    source.write(f"b/x/lake/logs/{'0' * 24}-{'1' * 24}.parquet", "b/x/lake/logs/_delta_log/0.json")
    source.write(".hidden/a.csv")
    assert {source.poll() for _ in range(SWEEP_POLLS)} == {before}
    source.delete(f"b/out/{EXPORT_FILE}")
    source.keys(2 * SWEEP_POLLS)
    assert source.poll().files == before.files + 1


def test_links_are_followed_once_and_names_need_not_be_text(on_disk, tmp_path):
    on_disk.write("day/a.csv", os.fsdecode(b"caf\xe9.csv"), "../elsewhere/b.csv")
    links = {"latest": "day", "more": "../elsewhere", "day/up": "..", "more/back": "../logs"}
    for link, target in (links | {"broken": "nowhere", "ring": "ring"}).items():
        (on_disk.root / link).symlink_to(target)
    assert on_disk.poll().files == 3


def test_an_index_that_is_damaged_deleted_or_in_use_starts_no_run(on_disk):
    on_disk.write(*NAMES)
    key = on_disk.poll().fingerprint
    [index] = on_disk.folder.cache.iterdir()
    with closing(sqlite3.connect(index)) as other_sensor:
        other_sensor.execute("BEGIN IMMEDIATE")
        assert not on_disk.poll(budget_s=0).is_listed
    index.write_bytes(b"damaged" * 100)
    assert on_disk.keys(2) == [None, key]
    shutil.rmtree(on_disk.folder.cache)
    assert on_disk.keys(2) == [key]


def test_a_source_that_is_away_is_named_and_its_return_starts_no_run(source):
    key = source.poll().fingerprint
    if source.bucket:
        source.bucket.fail("InvalidAccessKeyId")
        with pytest.raises(RegraspError, match=r"s3://robots/logs: .* \(InvalidAccessKeyId\)"):
            source.poll()
        source.bucket.mend()
        held, source.bucket.objects = source.bucket.objects, {}
    else:
        away = source.root.rename(source.root.with_name("away"))
    with pytest.raises(RegraspError, match="logs: the source of cell cannot be read: it does not"):
        source.poll()
    if source.bucket:
        source.bucket.objects = held
    else:
        away.rename(source.root)
    assert source.keys(SWEEP_POLLS) == [key]

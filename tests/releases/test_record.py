from concurrent.futures import ThreadPoolExecutor

import pytest

from regrasp.storage import record
from regrasp.storage.home import Home
from tests.audit.history import flip_byte


@pytest.fixture
def home(tmp_path):
    home = Home(tmp_path)
    for kind in "review", "approval", "erasure":
        record.append(home, kind, "cell/1", {"reason": "checked"}, by="tester")
    return home


def broken(home):
    return [path.name for path, _ in record.breaks(home)]


@pytest.mark.parametrize("name", ["00000001.json", "00000003.json", "head.json"])
def test_no_byte_changes_unnoticed(home, name):
    path = home.path / "record" / name
    assert broken(home) == []
    first = path.read_bytes().index(b"content") if name == "head.json" else 0
    for place in range(first, path.stat().st_size):
        flip_byte(path, place)
        assert broken(home), path.read_bytes()
        assert name in broken(home) or name == "head.json"
        flip_byte(path, place)


@pytest.mark.parametrize("name", ["00000001.json", "00000002.json", "00000003.json", "head.json"])
def test_no_file_goes_unnoticed(home, name):
    (home.path / "record" / name).unlink()
    assert broken(home) == [name]


def test_a_later_entry_does_not_cover_up_a_change(home):
    flip_byte(home.path / "record/00000003.json", 60)
    record.append(home, "review", "cell/1")
    assert broken(home) == ["00000003.json"]


def test_an_entry_whose_writer_died_before_moving_the_head_is_kept(home):
    head = home.path / "record/head.json"
    before = head.read_bytes()
    record.append(home, "review", "first")
    head.write_bytes(before)
    assert broken(home) == []
    record.append(home, "review", "second")
    assert [each.subject for each in record.entries(home)[3:]] == ["first", "second"]
    assert broken(home) == []


def test_writers_at_once_make_one_chain(home):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda each: record.append(home, "review", str(each)), range(12)))
    assert [each.number for each in record.entries(home)] == list(range(1, 16))
    assert broken(home) == []

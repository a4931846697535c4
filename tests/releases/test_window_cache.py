import numpy as np
import pytest

from regrasp.releases.windows import Windows
from tests.models.examples import example

EXAMPLES = [example(index) for index in range(3)]


def test_the_cache_is_a_file_that_numpy_reads(tmp_path):
    windows = Windows(EXAMPLES, 1.0, tmp_path / "windows.npy")
    rows = np.vstack([episode.signals.last for episode in EXAMPLES]) - windows.offsets
    expected = np.nan_to_num(rows).astype(np.float32)
    np.testing.assert_array_equal(np.load(tmp_path / "windows.npy"), expected)
    np.testing.assert_array_equal(windows[-1].signals, expected[-windows.steps :])


@pytest.mark.parametrize("name", ["windows.npy", "windows.json"])
@pytest.mark.parametrize("kept_bytes", [0, 40, -4])
def test_a_cache_that_was_cut_short_is_written_again(tmp_path, name, kept_bytes):
    Windows(EXAMPLES, 1.0, tmp_path / "windows.npy")
    whole = (tmp_path / name).read_bytes()
    (tmp_path / name).write_bytes(whole[:kept_bytes])
    Windows(EXAMPLES, 1.0, tmp_path / "windows.npy")
    assert (tmp_path / name).read_bytes() == whole


def test_a_split_without_episodes_has_no_windows(tmp_path):
    assert [len(Windows([], 1.0, tmp_path / "windows.npy")) for _ in range(2)] == [0, 0]

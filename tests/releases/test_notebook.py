"""One episode of a release: named, read and drawn."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest

import regrasp
from regrasp.core.errors import UsageError
from regrasp.core.records import Episode, Example, Label, Signals
from regrasp.releases.channel_order import Channel
from regrasp.releases.episode_names import find_episode
from regrasp.releases.plot import plot_episode
from regrasp.storage.home import Home
from regrasp.storage.release import Release
from tests.audit.history import episodes_by_log

S = 10**9


@pytest.mark.slow
def test_an_episode_is_read_by_its_logs_name_without_any_other_and_without_the_key(history):
    data = regrasp.dataset("cell@1")
    episode = episodes_by_log(data)["run-009.csv"]
    expected = data.signals().filter(pc.field("episode_id") == episode["episode_id"])
    (history.home / "pseudonym.key").unlink()
    for file in history.folder.glob("lake/signals/*.parquet"):
        if not file.name.startswith(episode["log_id"][:24]):
            file.unlink()
    for name in "run-009.csv", "RUN-009", history.cell / "run-009.csv", episode["episode_id"]:
        assert data.signals(episode=name).to_pandas().equals(expected.to_pandas())
    assert data.log("run-009").name == "run-009.csv"
    assert len(list(data.frames("run-009", "video"))) == len(expected)
    figure = data.plot("run-009", "force_z")
    [force, _] = figure.axes
    assert list(force.lines[0].get_ydata()) == expected["table:force_z"].to_pylist()
    assert figure._repr_png_().startswith(b"\x89PNG")
    assert not (history.home / "pseudonym.key").exists()


def test_a_name_that_fits_several_episodes_or_none_lists_the_choices(tmp_path):
    logs = {"aaaaaaa": "old/a.csv", "bbbbbbb": "a.csv", "ccccccc": "b.csv", "ddddddd": "b.csv"}
    rows = [
        vars(Episode(key, log, log, n, n, "", "test")) for n, (key, log) in enumerate(logs.items())
    ]

    class Named(Release):
        pin = "cell@1"

    def found(name):
        release = Named(Home(tmp_path).folder("cell"), None)
        return find_episode(release, pa.Table.from_pylist(rows), name).episode_id

    assert [found(name)[0] for name in ("a.csv", "old/a", "b.csv#2", "cccccc")] == [*"badc"]
    with pytest.raises(UsageError, match=r"ccccccc \(b.csv#1\), ddddddd \(b.csv#2\)"):
        found("b")
    with pytest.raises(UsageError, match=r'No episode "b\.csv#3".*old/a\.csv'):
        found("b.csv#3")


def test_a_long_plot_keeps_a_brief_peak_and_draws_guesses_unlike_peoples_labels(tmp_path):
    time_ns, last = np.arange(20_000) * S // 100, np.zeros((20_000, 1))
    high = last.copy()
    high[12_345] = 50
    signals = Signals(time_ns, ("arm:$\\bad$",), last, last, high, last)
    labels = Label("phase", "$\\lift$", 0, 90 * S), Label("phase", "place", 90 * S, 99 * S, "model")
    example = Example(Episode("e", "", "a.csv", 0, 200 * S, "day", "test"), signals, labels)
    figure = plot_episode(example, [Channel("arm", "$\\bad$")], are_chosen=False)
    figure.savefig(tmp_path / "episode.svg")
    above, lanes = figure.axes
    assert above.get_ylim()[1] > 50
    assert [tick.get_text() for tick in lanes.get_yticklabels()] == ["phase", "phase (model)"]
    assert [bool(bars.get_hatch()) for bars in lanes.collections] == [False, True]

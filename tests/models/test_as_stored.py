"""A stored model keeps the inputs that it was trained on."""

import json
import tarfile
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest

from regrasp.align.examples import Examples
from regrasp.align.grid import hold_signals
from regrasp.core import schemas
from regrasp.core.errors import UsageError
from regrasp.core.records import Episode, Finding, StoredReading
from regrasp.core.signals import with_history
from regrasp.models.examples import ReleaseExamples
from regrasp.models.input_requirements import InputRequirements
from regrasp.models.model import Model
from regrasp.profile.schema import Profile
from regrasp.releases.as_stored import converted_in_one
from regrasp.storage.home import Home
from regrasp.storage.release import find_release
from tests.align.frames import log_of as log_with
from tests.align.frames import stream
from tests.models.examples import log_of
from tests.promises.stored_home import HOMES

pytestmark = pytest.mark.slow

CONVERTED = Finding("converted", "info", "Counts are converted to newtons.", "/wrench")


@pytest.fixture(scope="module")
def earlier(model, tmp_path_factory):
    model.save(folder := tmp_path_factory.mktemp("earlier"))
    assert not Model.load(folder).profile.logs.as_stored
    stored = json.loads((folder / "model.json").read_text()) | {"format": 3}
    (folder / "model.json").write_text(json.dumps(stored))
    return Model.load(folder)


def converted(log):
    wrench = log.streams["/wrench"]
    wrench = wrench.drop_columns("force.z").append_column(
        "force.z", pc.divide(wrench["force.z"], 3)
    )
    streams = log.streams | {"/wrench": wrench}
    reading = StoredReading(lambda: log, streams)
    return replace(log, streams=streams, warnings=(CONVERTED,), as_stored=reading)


def test_an_earlier_model_reads_a_converted_log_again_as_stored(earlier, model):
    log = log_of(100, "jam")
    expected = model.predict(log).score
    np.testing.assert_array_equal(earlier.predict(converted(log)).score, expected)
    assert not np.array_equal(model.predict(converted(log)).score, expected)


def test_a_converted_log_that_its_caller_has_changed_is_refused(earlier):
    log = converted(log_of(100, "jam"))
    with pytest.raises(UsageError, match=r"/wrench:force.*as_stored = true"):
        earlier.predict(replace(log, streams=dict(log.streams)))
    earlier.require_unconverted(log.name, [replace(CONVERTED, stream="/unread")])


def test_more_channels_on_the_grid_change_no_score(earlier):
    log = log_of(100, "drop")
    wider = log.streams["/wrench"].append_column("state.force", log.streams["/tactile"]["left"])
    scores = earlier.predict(replace(log, streams=log.streams | {"/wrench": wider})).score
    np.testing.assert_array_equal(scores, earlier.predict(log).score)


def test_an_earlier_release_hands_its_reading_on_to_new_models(tmp_path):
    with tarfile.open(HOMES / "format-2.tar.xz") as archive:
        archive.extractall(tmp_path)
    home = Home.at(tmp_path / "home")
    for release in find_release(home, "cell@1"), find_release(home, "jams@1"):
        assert release.profile.logs.as_stored
        assert release.profile_of(next(iter(release.files))).logs.as_stored


def test_a_champions_scan_figures_are_those_of_its_own_grid(tmp_path):
    ranges = np.random.default_rng(0).uniform(1, 5, (12, 90))
    columns = {f"ranges.{beam}": values for beam, values in enumerate(ranges)}
    columns |= {"angle_min": [0.0] * 90, "angle_increment": [np.pi / 6] * 90}
    log = log_with({"/scan": stream(np.arange(90) / 30, columns)})
    later, own = (Profile(align={"rate_hz": 10}, logs={"as_stored": way}) for way in (False, True))
    new, old = hold_signals(log, later), hold_signals(log, own)
    assert not np.array_equal(new.last, old.last)
    episode = Episode("late", "log", "log", log.span_ns[0] + 10**9, log.span_ns[1], "day", "test")
    release = SimpleNamespace(
        profile=later,
        manifest=new,
        log=lambda _: log,
        part=lambda _: pa.table({"log_id": ["log"], "start_ns": [log.span_ns[0]]}),
    )
    champion = SimpleNamespace(
        profile=own, channels=old.channels, cameras={}, vision=None, needs=InputRequirements({})
    )
    stored = Examples(tmp_path, new.channels, (episode,), {"late": []}, {"log": []})
    [example] = ReleaseExamples(stored, {}, {}).as_read_by(champion, release)
    np.testing.assert_equal(vars(with_history(example, 100)[0]), vars(old))


def test_a_champion_is_not_compared_on_a_release_that_renamed_its_channels():
    def release(*channels, as_stored):
        return SimpleNamespace(
            profile=Profile(logs={"as_stored": as_stored}),
            manifest=SimpleNamespace(channels=channels),
            part=lambda _: schemas.FINDINGS.empty_table(),
        )

    read = ("/sonar:range", "/wrench:force.z")
    later = release("/sonar@left:range", "/wrench:force.z", as_stored=False)
    assert converted_in_one(read, later, release(*read, as_stored=True)) == ["/sonar:range"]

"""A stored model keeps the inputs that it was trained on."""

import json
import tarfile
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pyarrow.compute as pc
import pytest

from regrasp.core import schemas
from regrasp.core.errors import UsageError
from regrasp.core.records import Finding, StoredReading
from regrasp.models.model import Model
from regrasp.profile.schema import Profile
from regrasp.releases.as_stored import converted_in_one
from regrasp.storage.home import Home
from regrasp.storage.release import find_release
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

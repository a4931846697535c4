import pytest

import regrasp
from tests.ingest.media.recording import hiss, record
from tests.shell import answer

pytestmark = pytest.mark.slow

TAGS = {"artist": "Jane Doe", "comment": "12 Rue de Rivoli"}


def test_folders_of_sound_are_released_traced_verified_and_erased(tmp_path):
    logs, home = tmp_path / "logs", ("--home", tmp_path / "home")
    attempts = [f"{outcome}/take{number}" for outcome in ("ok", "bad") for number in range(3)]
    for seed, attempt in enumerate(attempts):
        for place, microphone in enumerate(("left", "right")):
            sounds = [hiss(2 * seed + place)]
            path = logs / attempt / f"{microphone}.flac"
            record(path, sounds=sounds, codecs=(None, "flac"), tags=TAGS)
    answer("run", logs, "--until", "release", *home)
    dataset = regrasp.dataset("logs@1", home[1])
    assert sorted(dataset.episodes["log"].to_pylist()) == sorted(attempts)
    outcomes = [row["value"] for row in dataset.labels.to_pylist() if row["kind"] == "outcome"]
    assert sorted(outcomes) == ["failure"] * 3 + ["success"] * 3
    stored = (file.read_bytes() for file in home[1].rglob("*") if file.is_file())
    assert not any(tag.encode() in content for content in stored for tag in TAGS.values())

    assert "logs@1" in str(answer("trace", "--log", logs / "ok/take1", *home))
    erased = answer("erase", logs / "ok/take1/left.flac", "--reason", "consent", *home)
    assert [log["log"] for log in erased["logs"]] == ["ok/take1"]
    assert len(regrasp.dataset("logs@1", home[1], without_erased=True).episodes) == 5
    answer("verify", "logs@1", *home)

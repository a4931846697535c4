"""What a whole run leaves in the home, of a log with a face, a name and a place in it."""

import base64
import io
import json
import re
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
from PIL import Image, UnidentifiedImageError

import regrasp
from regrasp.deidentify import centerface
from regrasp.storage import media
from regrasp_runtime.sound import BROAD_BANDS
from tests.engine.driving import work_in_this_process
from tests.ingest.bags.writing import START_NS, Sent, mcap_bytes, saved, wrenches
from tests.privacy.scenes import STEP_NS, room, with_face
from tests.privacy.test_screen import RATE_HZ, counts, face, film, voice
from tests.shell import answer

pytestmark = pytest.mark.slow

FRAMES = 20
SECRET, CONTROL = (0, 255, 0), (0, 255, 255)
"""The colours of a patch on the face, and of one on the wall that the search must find."""
PATCH_PX = 10
NAME, REMARK, LATITUDE = "Erika Mustermann", "left the cell door open again", 48.137154321
EMBEDDED = re.compile(rb"base64,([A-Za-z0-9+/=]+)")


def picture(step):
    pixels, (rows, columns) = with_face(room(128, 192), 10 + 2 * step, 10, side=96)
    pixels[rows.start + 4 :, columns.start + 24 :][:PATCH_PX, :PATCH_PX] = SECRET
    pixels[-PATCH_PX:, -PATCH_PX:] = CONTROL
    return pixels


def image(pixels):
    height, width = pixels.shape[:2]
    sides = {"height": height, "width": width, "step": 3 * width}
    return {**sides, "encoding": "rgb8", "data": pixels.tobytes()}


def write_log(folder, cameras=("/camera",), privacy="", more=()):
    sent = [
        *more,
        *wrenches(10 * FRAMES),
        Sent("/operator", "std_msgs/msg/String", {"data": NAME}),
        Sent("/rosout", "rcl_interfaces/msg/Log", {"msg": REMARK}),
        Sent("/fix", "sensor_msgs/msg/NavSatFix", {"latitude": LATITUDE}),
        *(
            Sent(camera, "sensor_msgs/msg/Image", image(picture(step)), START_NS + step * STEP_NS)
            for camera in cameras
            for step in range(FRAMES)
        ),
    ]
    saved(folder / "pick.mcap", mcap_bytes(sorted(sent, key=lambda each: each.time_ns)))
    (folder / "regrasp.toml").write_text(f"[privacy]\n{privacy}")
    return folder


def contents(*folders):
    """The bytes and the pictures in every file, with tables, media and pages unpacked."""
    blobs, pictures = [], []
    for path in [each for folder in folders for each in folder.rglob("*") if each.is_file()]:
        blobs.append(data := path.read_bytes())
        if data.startswith(b"PAR1"):
            table = pq.ParquetFile(path).read()
            blobs.append(repr(table.to_pylist()).encode())
            if "encoding" in table.column_names and "data" in table.column_names:
                pictures += [frame.data for frame in media.decode(table)]
        for candidate in (data, *map(base64.b64decode, EMBEDDED.findall(data))):
            try:
                pictures.append(np.asarray(Image.open(io.BytesIO(candidate)).convert("RGB")))
            except UnidentifiedImageError:
                continue
    return b"".join(blobs), pictures


def showing(colour, pictures):
    return sum((np.abs(each - np.int16(colour)).max(axis=2) < 70).any() for each in pictures)


def no_media_findings(logs):
    findings = answer("check", logs)["findings"]
    return [each["message"] for each in findings if each["kind"] == "no_media"]


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("REGRASP_HOME", str(tmp_path / "home"))
    return tmp_path / "home"


def rays_folders():
    """Those of the Ray that an earlier test may have left running, which this run would use."""
    import ray

    node = ray._private.worker.global_worker.node
    return [Path(node.get_temp_dir_path())] if node else []


def test_nothing_personal_is_anywhere_in_the_home(home, tmp_path):
    said = answer("run", write_log(tmp_path / "cell"))
    [camera] = said["masked"]
    assert 0.1 < camera["masked_share"] == pytest.approx(camera["masked_as"]["face"], abs=0.01)
    assert any('no_people = ["/camera"]' in warning for warning in said["warnings"])
    data, pictures = contents(home, *rays_folders())
    assert showing(CONTROL, pictures) >= FRAMES, "the stored frames are searched"
    assert showing(SECRET, pictures) == 0
    row_of_patch = bytes(SECRET) * PATCH_PX
    for personal in (row_of_patch, NAME.encode(), REMARK.encode(), str(LATITUDE).encode()):
        assert personal not in data
    assert b"person-" in data

    release = regrasp.dataset("cell@1")
    [episode_id] = release.episodes["episode_id"].to_pylist()
    stored = [(each.log_time_ns, each.data.shape) for each in release.frames(episode_id, "/camera")]
    assert stored == [(START_NS + step * STEP_NS, (128, 192, 3)) for step in range(FRAMES)]
    people = [row["value"] for row in release.labels.to_pylist() if row["kind"] == "person"]
    assert {json.loads(value)["track"] for value in people} == {1}


def test_camera_declared_free_of_people_is_stored_as_it_is_and_on_record(home, tmp_path):
    answer("run", write_log(tmp_path / "cell", privacy='no_people = ["/camera"]'))
    data, pictures = contents(home)
    assert showing(SECRET, pictures) >= FRAMES
    assert b"declared free of people" in data


def test_numbers_are_stored_as_the_profile_says_and_cost_the_camera_nothing(home, tmp_path):
    sound = counts(voice(RATE_HZ * 2)).reshape(FRAMES, -1)
    arrays = {"/a": ("Int16", sound), "/b": ("Int16", sound), "/c": ("Int16", sound)}
    arrays["/tactile"] = ("Float64", film(face(24) / 255))
    sent = [
        Sent(topic, f"std_msgs/msg/{kind}MultiArray", {"data": row}, START_NS + step * STEP_NS)
        for topic, (kind, rows) in arrays.items()
        for step, row in enumerate(rows.tolist())
    ]
    roles = '[streams]\n"/a".role = "audio"\n"/b".role = "ignore"\n"/tactile".role = "tactile"\n'
    logs = write_log(tmp_path / "cell", privacy=f'no_people = ["/camera"]\n{roles}', more=sent)
    profile = logs / "regrasp.toml"

    def released():
        release = regrasp.dataset(answer("run", logs, "--until", "release")["release"])
        [episode_id] = release.episodes["episode_id"].to_pylist()
        return release.log(episode_id), partial(release.frames, episode_id)

    log, frames = released()
    assert not {"/b", "/c", "/tactile"} & set(log.streams)
    assert log.channels("/a") == ["loudness", "peak", *BROAD_BANDS.channels[:4]]
    assert [frame.data.shape for frame in frames("/a")] == [(1, 5)] * 8
    assert len(list(frames("/camera"))) == FRAMES
    said = " ".join(each["message"] for each in answer("check", logs)["findings"])
    advice = 'not_media = ["/tactile:data.*"]'
    assert advice in said
    assert advice in " ".join(answer("inspect", logs)["logs"][0]["warnings"])

    profile.write_text(f"{profile.read_text()}[logs]\n{advice}\n")
    assert len(released()[0].channels("/tactile")) == 24 * 24
    profile.write_text(f'{profile.read_text()}[labels]\nsuccess = "/b:data.0"\n')
    assert 'write role = "state"' in answer("run", logs, status=2)["error"]


def test_missing_detector_leaves_a_log_without_media_and_a_finding(home, tmp_path):
    logs = write_log(tmp_path / "cell", privacy=f'level = "strict"\nweights = "{tmp_path}"')
    assert answer("run", logs)["episodes"] == 1
    assert showing(CONTROL, contents(home)[1]) == 0
    [message] = no_media_findings(logs)
    assert re.search("model.safetensors: missing|regrasp.strict", message)


def test_detector_that_throws_takes_the_cameras_before_it_too_until_it_works(
    home, tmp_path, monkeypatch
):
    def throw(*_):
        raise RuntimeError("out of order")

    logs = write_log(tmp_path / "cell", ("/a", "/b"), 'no_people = ["/a"]')
    with monkeypatch.context() as patch:
        work_in_this_process(patch)
        patch.setattr(centerface, "run_network", throw)
        assert answer("run", logs)["episodes"] == 1
        assert showing(CONTROL, contents(home)[1]) == 0
        [message] = no_media_findings(logs)
        assert "RuntimeError: out of order" in message
    assert no_media_findings(logs) == []
    assert showing(CONTROL, contents(home)[1]) >= 2 * FRAMES

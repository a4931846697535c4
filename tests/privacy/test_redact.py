import json
import subprocess
import sys
from dataclasses import asdict, replace

import numpy as np
import pytest
from PIL import Image, ImageDraw
from pydantic import ValidationError
from scipy import ndimage

from regrasp.core.roles import Role
from regrasp.deidentify import weights
from regrasp.deidentify.lineage import METHOD_VERSION, has_todays_method
from regrasp.deidentify.redact import fingerprint
from regrasp.profile.privacy import PrivacySettings
from regrasp.storage.stored import file_sha256
from tests.privacy.scenes import (
    FACES_ONLY,
    STEP_NS,
    head,
    masked,
    redacted,
    room,
    timed,
    with_face,
    with_text,
)


def stored_picture(picture, settings=FACES_ONLY, role=Role.RGB):
    _, stored = redacted({"/camera": (role, timed([picture]))}, settings)
    return stored["/camera"][0].data


def test_face_and_text_are_masked_and_the_rest_is_kept():
    picture, face = with_face(room(128, 224), 10, 10)
    picture, text = with_text(picture, 100, 90)
    stored = stored_picture(picture, PrivacySettings())
    assert masked(stored[face]).all()
    assert masked(stored[text]).all()
    assert np.abs(stored[:50, 120:].astype(int) - picture[:50, 120:]).mean() < 3


def test_text_stays_where_the_profile_shows_it():
    picture, text = with_text(room(), 10, 40)
    assert not masked(stored_picture(picture)[text]).any()


@pytest.mark.parametrize("degrees", [30, 45, 90, 135, 180, 270])
def test_face_and_text_are_masked_at_any_rotation(degrees):
    picture, face = with_face(room(192, 192), 68, 36)
    picture, text = with_text(picture, 45, 120)
    personal = np.zeros(picture.shape[:2], np.uint8)
    personal[face], personal[text] = 1, 2
    turned = Image.fromarray(picture).rotate(degrees, Image.Resampling.BILINEAR)
    personal = np.asarray(Image.fromarray(personal).rotate(degrees))
    is_masked = masked(stored_picture(np.asarray(turned), PrivacySettings()))
    assert is_masked[personal == 1].mean() > 0.9
    assert is_masked[personal == 2].mean() > 0.9


def test_face_that_fills_a_large_frame_is_masked():
    assert masked(stored_picture(head(800)[160:720, 120:680]))[100:500, 100:460].all()


def test_blurred_face_is_masked():
    picture, face = with_face(room(), 30, 20)
    assert masked(stored_picture(ndimage.uniform_filter1d(picture, 9, axis=1))[face]).mean() > 0.9


def test_face_in_the_dark_is_masked():
    picture, face = with_face(room(), 30, 20)
    assert masked(stored_picture(picture // 16)[face]).all()


@pytest.mark.parametrize(
    "sensor",
    [
        pytest.param(lambda grey: grey.astype(np.uint8), id="mono8"),
        pytest.param(lambda grey: (29_000 + 3 * grey).astype(np.uint16), id="centikelvin"),
        pytest.param(lambda grey: (20 + grey / 16).astype(np.float32), id="celsius"),
    ],
)
def test_grey_and_thermal_faces_become_one_value_in_the_sensors_own_type(sensor):
    picture, face = with_face(room(), 30, 20)
    raw = sensor(picture.mean(axis=2))
    stored = stored_picture(raw, role=Role.THERMAL)
    assert (stored.dtype, stored.shape) == (raw.dtype, raw.shape)
    assert stored[face].std() < raw[face].std() / 20
    assert np.abs(stored[:, 110:].astype(float) - raw[:, 110:]).mean() < 2


def test_part_in_the_middle_of_the_picture_is_not_taken_for_a_letter():
    table = Image.fromarray(room(160, 160))
    ImageDraw.Draw(table).ellipse((45, 45, 115, 115), outline="darkred", width=16)
    assert masked(stored_picture(np.asarray(table), PrivacySettings())).mean() < 0.01


def test_count_times_and_sizes_of_frames_are_unchanged():
    pictures = [room(33, 47)] * 35 + [room(64, 64), room()[:0, :0], room(1, 1)]
    frames = timed(pictures)
    _, stored = redacted({"/camera": (Role.RGB, frames)}, PrivacySettings())
    assert [(each.log_time_ns, each.data.shape) for each in stored["/camera"]] == [
        (each.log_time_ns, each.data.shape) for each in frames
    ]


def test_zone_is_masked_even_on_a_camera_declared_free_of_people():
    picture, face = with_face(room(), 60, 30)
    settings = PrivacySettings(no_people=("/wrist*",), zones={"/wrist": ((0, 0, 0.25, 0.5),)})
    redaction, stored = redacted({"/wrist": (Role.RGB, timed([picture]))}, settings)
    is_masked = masked(stored["/wrist"][0].data)
    assert is_masked[:48, :32].all()
    assert not is_masked[face].any()
    [applied] = redaction.applied
    assert applied.treatment == "declared free of people"
    assert (applied.detectors, applied.masked_share) == ("", 0.125)


def test_zone_of_a_misspelt_camera_is_reported():
    settings = PrivacySettings(zones={"/camra": ((0, 0, 1, 1),)})
    redaction, _ = redacted({"/camera": (Role.RGB, timed([room()]))}, settings)
    [finding] = redaction.findings
    assert finding.severity == "warning"
    assert '"/camra"' in finding.message
    assert "It has: /camera" in finding.message


@pytest.mark.parametrize(
    ("section", "advice"),
    [
        ({"zones": {"/camera": [[0, 0, 320, 240]]}}, "from 0 to 1"),
        ({"people": "silhouettes"}, 'level = "strict"'),
    ],
)
def test_impossible_settings_are_refused_with_the_way_out(section, advice):
    with pytest.raises(ValidationError, match=advice):
        PrivacySettings.model_validate(section)


def test_lineage_names_each_detector_by_the_hash_of_its_weights():
    redaction, _ = redacted({"/camera": (Role.RGB, timed([room()]))}, PrivacySettings())
    record = json.loads(json.dumps(asdict(redaction.applied[0])))
    assert file_sha256(weights.FACES.path()) in record["detectors"]
    assert file_sha256(weights.TEXT.path()) in record["detectors"]
    assert json.loads(record["settings"])["level"] == "standard"


def test_each_person_keeps_one_track_number():
    pictures = []
    for step in range(25):
        picture, walker = with_face(room(96, 256), 5 + 3 * step, 20)
        pictures.append(with_face(picture, 190, 30)[0])
    redaction, _ = redacted({"/camera": (Role.RGB, timed(pictures))})
    assert {(label.kind, label.source) for label in redaction.labels} == {("person", "model")}
    values = [json.loads(label.value) for label in redaction.labels]
    assert len({value["track"] for value in values}) == 2
    last = [json.loads(each.value) for each in redaction.labels if each.end_ns == 24 * STEP_NS]
    left, _, right, _ = min(value["box"] for value in last)
    assert left <= walker[1].start < walker[1].stop <= right


def test_missing_detector_raises_and_changes_the_fingerprint(monkeypatch):
    before = fingerprint(FACES_ONLY)
    gone = replace(weights.FACES, package="no_such_package")
    monkeypatch.setattr("regrasp.deidentify.weights.FACES", gone)
    monkeypatch.setattr("regrasp.deidentify.detect.FACES", gone)
    assert fingerprint(FACES_ONLY) != before
    with pytest.raises(weights.DetectorError, match="CenterFace is missing"):
        stored_picture(room())


def test_other_weights_than_detrs_are_refused(tmp_path):
    (tmp_path / "model.safetensors").write_bytes(b"something else")
    pytest.importorskip("transformers")
    with pytest.raises(weights.DetectorError, match="not the weights of facebook/detr-resnet-50"):
        weights.detr_path(str(tmp_path))


def test_fingerprint_follows_only_what_changes_the_media():
    plain = fingerprint(PrivacySettings())
    assert fingerprint(PrivacySettings(keep=("/gps",), names=("who",))) == plain
    assert fingerprint(PrivacySettings(no_people=("/wrist",))) != plain
    assert fingerprint(PrivacySettings(level="strict")) != plain


def test_driver_side_imports_nothing_heavy():
    script = """
import sys
import regrasp.storage.media, regrasp.deidentify.redact, regrasp.privacy.scrub
from regrasp.profile.privacy import PrivacySettings
regrasp.deidentify.redact.fingerprint(PrivacySettings(level="strict"))
print(*{"av", "cv2", "onnxruntime", "scipy", "torch", "transformers"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == ""


@pytest.mark.parametrize(("method", "is_todays"), [(METHOD_VERSION, True), (2, False)])
def test_lineage_tells_whether_frames_were_masked_as_they_would_be_now(method, is_todays):
    lineage = {"privacy": [{"settings": json.dumps({"method": method})}]}
    assert has_todays_method(json.dumps(lineage)) is is_todays

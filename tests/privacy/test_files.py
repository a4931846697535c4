"""`regrasp redact`."""

from fractions import Fraction

import av
import numpy as np
import pytest
from PIL import ExifTags, Image

from regrasp.deidentify.files import redact_path
from regrasp.ingest.own_output import NOTE_FILE
from regrasp.profile.privacy import PrivacySettings
from tests.privacy.scenes import masked, room, with_face
from tests.shell import answer

PICTURE, FACE = with_face(room(), 30, 20)
TIMES_MS = [0, 40, 80, 200, 240, 280]


def write_video(path, codec, times_ms=TIMES_MS):
    with av.open(path, "w") as file:
        stream = file.add_stream(codec, 25)
        stream.height, stream.width = PICTURE.shape[:2]
        file.metadata["artist"] = "somebody"
        for time_ms in times_ms:
            frame = av.VideoFrame.from_ndarray(PICTURE)
            frame.pts, frame.time_base = time_ms // 40, Fraction(1, 25)
            file.mux(stream.encode(frame))
        file.mux(stream.encode())
    return path


def read_video(path):
    with av.open(path) as file:
        frames = [(frame.time, frame.to_ndarray(format="rgb24")) for frame in file.decode(video=0)]
        return file.streams.video[0].codec.canonical_name, *zip(*frames, strict=True)


def test_folder_keeps_its_names_and_formats_and_nothing_else_is_copied(tmp_path):
    names = ["a.JPG", "b c.png", "day/é.webp", "day/d.tif", "e.gif", "f.bmp"]
    (tmp_path / "in/day").mkdir(parents=True)
    for name in names:
        Image.fromarray(PICTURE).save(tmp_path / "in" / name)
    (tmp_path / "in/names.txt").write_text("private")
    files = answer("redact", tmp_path / "in", tmp_path / "out")["files"]
    assert {each["name"] for each in files if each["status"] == "skipped"} == {"names.txt"}
    assert len([each for each in (tmp_path / "out").rglob("[!.]*") if each.is_file()]) == len(names)
    for name in names:
        with Image.open(tmp_path / "in" / name) as old, Image.open(tmp_path / "out" / name) as new:
            assert (new.format, new.size) == (old.format, old.size)
            assert masked(np.asarray(new.convert("RGB"))[FACE]).all()


def test_photo_keeps_its_orientation_and_loses_its_other_metadata(tmp_path):
    exif = Image.Exif()
    exif.update({ExifTags.Base.Orientation: 6, ExifTags.Base.Artist: "somebody"})
    Image.fromarray(np.rot90(PICTURE)).save(tmp_path / "in.jpg", exif=exif, comment="somebody")
    answer("redact", tmp_path / "in.jpg", tmp_path / "out.jpg")
    assert b"somebody" not in (tmp_path / "out.jpg").read_bytes()
    with Image.open(tmp_path / "out.jpg") as image:
        assert dict(image.getexif()) == {ExifTags.Base.Orientation: 6}
        assert masked(np.rot90(np.asarray(image), -1)[FACE]).all()


def test_16_bit_image_keeps_its_values_outside_the_masks(tmp_path):
    raw = (29_000 + 3 * PICTURE.mean(axis=2)).astype(np.uint16)
    Image.fromarray(raw).save(tmp_path / "in.png")
    answer("redact", tmp_path / "in.png", tmp_path / "out.png")
    copy = np.asarray(Image.open(tmp_path / "out.png"))
    assert not copy[FACE].any()
    assert (copy[:, 110:] == raw[:, 110:]).all()


@pytest.mark.parametrize(
    ("name", "codec"),
    [("a.mp4", "libx264"), ("a.mkv", "ffv1"), ("a.webm", "libvpx-vp9"), ("a.avi", "mpeg4")],
)
def test_video_keeps_its_codec_size_and_uneven_times(tmp_path, name, codec):
    source = write_video(tmp_path / name, codec)
    answer("redact", source, tmp_path / "out")
    *after, pictures = read_video(tmp_path / "out" / name)
    assert after == list(read_video(source)[:2])
    assert all(each.shape == PICTURE.shape and masked(each[FACE]).all() for each in pictures)
    assert b"somebody" not in (tmp_path / "out" / name).read_bytes()


def test_damaged_files_fail_alone_and_leave_nothing(tmp_path):
    (tmp_path / "in").mkdir()
    Image.fromarray(PICTURE).save(tmp_path / "in/good.png")
    (tmp_path / "in/cut.png").write_bytes((tmp_path / "in/good.png").read_bytes()[:2000])
    (tmp_path / "in/empty.mp4").touch()
    files = answer("redact", tmp_path / "in", tmp_path / "out", status=1)["files"]
    assert [each["status"] for each in files] == ["failed", "failed", "redacted"]
    assert {each.name for each in (tmp_path / "out").iterdir()} == {"good.png", NOTE_FILE}


@pytest.mark.parametrize(
    ("source", "target", "advice"),
    [
        ("in/a.png", "in/a.png", "overwrite an original"),
        ("in/a.png", "in", "overwrite an original"),
        ("in", "in/masked", "among the originals"),
        ("in/a.png", "b.jpg", "end the name with .png"),
        ("nowhere", "out", "no such file"),
    ],
)
def test_wrong_paths_are_refused_and_the_original_is_untouched(tmp_path, source, target, advice):
    (tmp_path / "in").mkdir()
    Image.fromarray(PICTURE).save(tmp_path / "in/a.png")
    assert advice in answer("redact", tmp_path / source, tmp_path / target, status=2)["error"]
    assert (np.asarray(Image.open(tmp_path / "in/a.png")) == PICTURE).all()


@pytest.mark.parametrize(
    ("source", "target"), [("in", "out"), ("in/b.png", "out"), ("in/a.png", "out/b.png")]
)
def test_file_of_the_same_name_is_never_overwritten(tmp_path, source, target):
    for name in ("in/a.png", "in/b.png", "out/b.png"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        Image.fromarray(PICTURE).save(tmp_path / name)
    error = answer("redact", tmp_path / source, tmp_path / target, status=2)["error"]
    assert "b.png: this would overwrite a file that regrasp did not write" in error
    assert [each.name for each in (tmp_path / "out").iterdir()] == ["b.png"]
    assert (np.asarray(Image.open(tmp_path / "out/b.png")) == PICTURE).all()


def test_earlier_copy_is_replaced_until_someone_edits_it(tmp_path):
    source, copy = tmp_path / "a.png", tmp_path / "out/a.png"
    for picture in (PICTURE, PICTURE[:, :100]):
        Image.fromarray(picture).save(source)
        answer("redact", source, copy.parent)
        assert np.asarray(Image.open(copy)).shape == picture.shape
    edited = copy.read_bytes()[:-1] + b"!"
    copy.write_bytes(edited)
    answer("redact", source, copy.parent, status=2)
    assert copy.read_bytes() == edited


def test_level_that_cannot_make_the_profiles_silhouettes_is_refused(tmp_path):
    Image.fromarray(PICTURE).save(tmp_path / "a.png")
    profile = tmp_path / "regrasp.toml"
    profile.write_text('[privacy]\nlevel = "strict"\npeople = "silhouettes"')
    options = "--profile", profile, "--level", "standard"
    reply = answer("redact", tmp_path / "a.png", tmp_path / "out", *options, status=2)
    assert "silhouettes" in reply["error"]


@pytest.mark.parametrize("layout", ["yuv420p", "yuv422p", "yuv420p10le", "gray"])
def test_masked_video_holds_nothing_of_what_lay_under_a_mask(tmp_path, layout):
    secret = room(64, 128)
    secret[7:33, 11:65] = np.random.default_rng(0).integers(0, 256, (26, 54, 1))
    zones = {"*": ((11 / 128, 7 / 64, 65 / 128, 33 / 64),)}
    copies = []
    for name, picture in ("plain.mkv", room(64, 128)), ("secret.mkv", secret):
        planes = av.VideoFrame.from_ndarray(room(64, 128)).reformat(format=layout)
        planes.planes[0].update(
            av.VideoFrame.from_ndarray(picture).reformat(format=layout).planes[0]
        )
        with av.open(tmp_path / name, "w") as file:
            stream = file.add_stream("ffv1", 25, width=128, height=64, pix_fmt=layout)
            file.mux([*stream.encode(planes), *stream.encode()])
        [result] = redact_path(tmp_path / name, tmp_path / "out", PrivacySettings(zones=zones))
        copies.append(read_video(tmp_path / "out" / name)[2][0])
        assert result.masked_as == {"zone": pytest.approx(26 * 54 / (64 * 128), abs=1e-6)}
    if layout != "gray":
        assert masked(copies[0][9:31, 13:63]).all()
    assert np.array_equal(*copies)
    assert np.abs(copies[0][40:].mean() - room(64, 128)[40:].mean()) < 5


def test_zone_of_a_camera_fits_its_file_and_one_that_fits_none_is_reported(tmp_path):
    (tmp_path / "cell/attempt").mkdir(parents=True)
    Image.fromarray(room(32, 32)).save(tmp_path / "cell/attempt/wrist.png")
    profile = tmp_path / "regrasp.toml"
    profile.write_text("[privacy.zones]\nwrist = [[0, 0, 0.5, 0.5]]\nfront = [[0, 0, 1, 1]]")
    said = answer("redact", tmp_path / "cell", tmp_path / "out", "--profile", profile)
    assert said["files"][0]["masked_as"] == {"zone": 0.25}
    [warning] = said["warnings"]
    assert '"front", which fits no file' in warning

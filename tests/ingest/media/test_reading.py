import numpy as np
import pytest

import regrasp
from regrasp.profile.logs import LogSettings
from regrasp.storage.bucket import Store
from tests.ingest.filming import number_of, numbered
from tests.ingest.media.recording import RATE_HZ, beep, hiss, record
from tests.releases.faulty_s3 import serving

FILM = [numbered(number) for number in range(50)]


def onset_s(log, stream="audio"):
    is_loud = log.streams[stream]["loudness"].to_numpy() > 0.1
    return log.times(stream)[is_loud][0] / 1e9


def kinds(log):
    return [finding.kind for finding in log.warnings]


@pytest.mark.parametrize(
    ("name", "codecs"),
    [
        ("a.MP4", ("libx264", "aac")),
        ("a.mov", ("mpeg4", "pcm_s16le")),
        ("a.mkv", ("libx264", "flac")),
        ("a.webm", ("libvpx", "libopus")),
        ("a.avi", ("mpeg4", "pcm_s16le")),
        ("a.ts", ("libx264", "aac")),
    ],
)
def test_a_video_and_its_sound_are_two_streams_on_one_clock(tmp_path, name, codecs):
    log = regrasp.read(record(tmp_path / name, [FILM], [beep()], codecs))
    assert (log.name, log.roles, kinds(log)) == (name, {"video": "rgb", "audio": "audio"}, [])
    assert [number_of(frame.data) for frame in log.frames("video")] == list(range(50))
    assert onset_s(log) - log.times("video")[25] / 1e9 == pytest.approx(0.02, abs=0.02)


@pytest.mark.parametrize(
    ("name", "codec"),
    [
        *(("a.WAV", "pcm_s24le"), ("a.wav", "pcm_u8"), ("a.wav", "pcm_f64le"), ("a.flac", "flac")),
        *(("a.ogg", "libopus"), ("a.mp3", "mp3"), ("a.m4a", "aac"), ("a.aiff", "pcm_s16be")),
    ],
)
def test_sound_keeps_its_level_and_is_heard_no_earlier_than_it_began(tmp_path, name, codec):
    log = regrasp.read(record(tmp_path / name, sounds=[beep()], codecs=(None, codec)))
    assert (onset_s(log), kinds(log)) == (1.02, [])
    assert np.median(log.streams["audio"]["loudness"][55:95]) == pytest.approx(0.354, abs=0.02)


def test_every_sample_of_many_channels_comes_once_and_in_order(tmp_path):
    samples = np.random.default_rng(0).uniform(-1, 1, (3 * RATE_HZ + 7, 32)).astype(np.float32)
    log = regrasp.read(record(tmp_path / "a.wav", sounds=[samples], codecs=(None, "pcm_f32le")))
    frames = list(log.frames("audio"))
    assert np.array_equal(np.concatenate([frame.data for frame in frames]), samples)
    ends_ns = np.cumsum([len(frame.data) for frame in frames]) * 10**9 // RATE_HZ
    assert [frame.log_time_ns for frame in frames] == list(ends_ns) == list(log.times("audio"))


def test_each_track_is_a_stream_and_keeps_its_delay(tmp_path):
    sounds = [beep(onset_s=0.5), beep()]
    log = regrasp.read(record(tmp_path / "a.mkv", [FILM, FILM[::-1]], sounds, sound_late_s=0.5))
    assert list(log.streams) == ["video", "video_2", "audio", "audio_2"]
    assert number_of(next(log.frames("video_2")).data) == 49
    assert (onset_s(log), onset_s(log, "audio_2")) == (1.02, 1.52)


def test_a_variable_rate_and_a_rotation_are_kept_to(tmp_path):
    times_ms = [0, 30, 100, 110, 400]
    turned = [np.ascontiguousarray(np.rot90(picture, -1)) for picture in FILM[:5]]
    log = regrasp.read(record(tmp_path / "a.mp4", [turned], times_ms=times_ms, rotation=90))
    assert list(log.times("video") // 10**6) == times_ms
    assert [number_of(frame.data) for frame in log.frames("video")] == list(range(5))


@pytest.mark.parametrize(("name", "codec"), [("a.flac", "flac"), ("a.mp4", "aac")])
def test_cover_art_is_no_camera(tmp_path, name, codec):
    path = record(tmp_path / name, [FILM[:1]], [beep()], ("png", codec), is_cover=True)
    assert list(regrasp.read(path).streams) == ["audio"]


def test_no_tag_is_read_and_a_creation_time_sets_no_clock(tmp_path):
    tags = {"artist": "Jane Doe", "location": "+48.85+002.29/", "creation_time": "2024-03-14"}
    log = regrasp.read(record(tmp_path / "a.mp4", [FILM], tags=tags))
    assert (log.span_ns[0], log.texts("video"), log.warnings) == (0, [], ())


@pytest.mark.parametrize(("name", "codec"), [("a.wav", "pcm_s16le"), ("a.flac", "flac")])
def test_sound_that_is_cut_off_keeps_its_start(tmp_path, name, codec):
    path = record(tmp_path / name, sounds=[hiss(0, 8)], codecs=(None, codec))
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    log = regrasp.read(path)
    assert (kinds(log), log.span_ns[1] / 1e9) == (["truncated"], pytest.approx(4, abs=0.3))


def test_a_wav_file_whose_recorder_was_killed_is_read_past_its_stated_end(tmp_path):
    path = record(tmp_path / "a.wav", sounds=[beep()])
    data = bytearray(path.read_bytes())
    start = data.index(b"data") + 8
    data[4:8], data[start - 4 : start] = (start + 92).to_bytes(4, "little"), bytes([100, 0, 0, 0])
    path.write_bytes(data)
    log = regrasp.read(path)
    assert (kinds(log), log.span_ns[1]) == (["truncated"], 2 * 10**9)


def test_two_takes_in_one_transport_stream_are_not_sorted_into_each_other(tmp_path):
    path = record(tmp_path / "a.ts", [FILM])
    path.write_bytes(path.read_bytes() * 2)
    with pytest.raises(regrasp.UnreadableLogError, match=r"a\.ts: its times start again"):
        regrasp.read(path)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (b"abc" * 999, "is no whole video or sound file"),
        (b"#EXTM3U\n#EXTINF:1\nother.ts\n", "is no whole video or sound file"),
        (b"version https://git-lfs.github.com/spec/v1\n", "is a Git LFS pointer"),
    ],
)
def test_a_file_that_holds_nothing_is_refused_with_the_cause(tmp_path, content, cause):
    (tmp_path / "a.mp3").write_bytes(content)
    with pytest.raises(regrasp.UnreadableLogError, match=f"a.mp3: {cause}"):
        regrasp.read(tmp_path / "a.mp3")


def test_one_damaged_camera_does_not_cost_the_attempt(tmp_path):
    record(tmp_path / "wrist.mp4", [FILM], [beep()], ("libx264", "aac"))
    (tmp_path / "top.mp4").touch()
    log = regrasp.read(tmp_path)
    assert list(log.streams) == ["wrist", "wrist.audio"]
    assert [(found.stream, found.message) for found in log.warnings] == [
        ("top", "top.mp4: is empty. Copy it again.")
    ]


def test_an_attempt_in_a_bucket_is_read_as_on_disk(tmp_path, monkeypatch):
    for run in "ab":
        record(tmp_path / run / "wrist.mp4", [FILM], [beep()], ("libx264", "aac"))
        record(tmp_path / run / "mic.wav", sounds=[beep(onset_s=0.5)])
    with serving() as (bucket, settings):
        for name, value in settings.items():
            monkeypatch.setenv(name, value)
        Store.clear_instance_cache()
        bucket.upload(tmp_path, "cell")
        sources = regrasp.find_logs("s3://robots/cell")
        log = regrasp.read("s3://robots/cell/b/mic.wav", LogSettings(media=["{log}/{stream}.*"]))
        Store.clear_instance_cache()
    assert [source.name for source in sources] == ["a", "b"]
    assert (log.name, onset_s(log, "mic"), onset_s(log, "wrist.audio")) == ("b", 0.52, 1.02)

"""Which files make a log. Short WAV files stand for any, since only names and lengths count."""

import pytest

import regrasp
from regrasp.flow.profiles import set_up_profile
from regrasp.ingest.reader import identify, search
from regrasp.ingest.scan import logs_to_replay
from regrasp.profile.load import load_profile
from regrasp.profile.logs import LogSettings
from regrasp.storage.home import Home
from tests.ingest.filming import film
from tests.ingest.media.recording import hiss, record, takes

TABLE = "time,x\n0.0,1\n0.1,2\n0.2,3\n"


def grid(shape, sensors, *, are_alike=True, step_s=0.3):
    """Three attempts of different lengths. The sensors of one are as long as each other, or not."""
    return {
        shape.format(run=run, sensor=sensor, place=place): 0.1
        + step_s * (run if are_alike else (run + place) % 3)
        for run in (1, 2, 3)
        for place, sensor in enumerate(sensors.split())
    }


def logs_at(path, **settings):
    sources = regrasp.find_logs(path, LogSettings(**settings))
    return {source.name: " ".join(regrasp.read(source).streams) for source in sources}


@pytest.mark.parametrize(
    ("shape", "sensors", "name"),
    [
        ("run{run}/{sensor}.wav", "top wrist", "run{}"),
        ("day/ok/{run}/{sensor}.wav", "cam0 cam1", "day/ok/{}"),
        ("run{run}/{sensor}.wav", "0 1", "run{}"),
        ("run{run}_{sensor}.wav", "top wrist", "run{}"),
        ("run{run}_{sensor}.wav", "left_cam wrist_cam", "run{}"),
        ("run{run}_{sensor}.wav", "left_wrist wrist", "run{}"),
        ("run{run}_{sensor}_12{run}{place}.wav", "top wrist", "run{}"),
        ("{sensor}_2024-03-14_0{run}.wav", "cam1 cam2", "2024-03-14_0{}"),
        ("{sensor}-00{run}.wav", "alpha bravo", "00{}"),
        ("{sensor}/00{run}.wav", "top wrist", "00{}"),
        ("{sensor}/ok/00{run}.wav", "top wrist", "ok/00{}"),
        ("run{run}/{sensor}/12{run}{place}.wav", "top wrist", "run{}"),
        ("run{run}/{sensor}/sound.wav", "top wrist", "run{}"),
        ("run{run}/12{run}{place}_{sensor}.wav", "top wrist", "run{}"),
    ],
)
def test_the_sensors_of_an_attempt_are_one_log(tmp_path, shape, sensors, name):
    takes(tmp_path, grid(shape, sensors))
    assert logs_at(tmp_path) == {name.format(run): sensors for run in (1, 2, 3)}
    assert not search(tmp_path).notices


@pytest.mark.parametrize(
    "lengths_s",
    [
        grid("{sensor}/{run}.wav", "ok bad", step_s=0),
        grid("{sensor}/{run}.wav", "train test"),
        grid("day{run}/{sensor}.wav", "001 002 003", step_s=0),
        grid("2024-03-0{run}/{sensor}.wav", "clip1 clip2", step_s=0),
        grid("day{run}/{sensor}.wav", "video1 video2", step_s=0),
        grid("day{run}/{sensor}.wav", "wrist_001 wrist_002", step_s=0),
        grid("day{run}/{sensor}.wav", "pick place", are_alike=False),
        grid("{sensor}--task{run}.wav", "octo openvla", are_alike=False),
        grid("cam_{sensor}_{run}.wav", "success failure"),
        grid("overhead_{sensor}{run}.wav", "1 2", step_s=0),
        grid("{sensor}/{run}.wav", "front_bearing rear_bearing", step_s=0),
        grid("{sensor}/mic_{run}.wav", "ok bad", step_s=0),
        {f"cam_{number}.wav": 0.1 for number in range(12)},
        {"overhead_1.wav": 0.1, "overhead_2.wav": 0.1},
        {"turn_left.wav": 0.1, "turn_right.wav": 3},
        {"ok/1.wav": 0.1, "bad/1.wav": 0.1},
    ],
)
def test_the_clips_of_many_attempts_are_a_log_each(tmp_path, lengths_s):
    assert logs_at(takes(tmp_path, lengths_s)) == dict.fromkeys(lengths_s, "audio")


@pytest.mark.parametrize(
    ("shape", "logs", "rival"),
    [("run{run}/{sensor}.wav", 3, "{log}.*"), ("{sensor}/{run}.wav", 6, "{stream:alpha|bravo}/")],
)
def test_a_layout_in_doubt_is_said_with_the_other_reading(tmp_path, shape, logs, rival):
    found = search(takes(tmp_path / "logs", grid(shape, "alpha bravo", step_s=0)))
    assert (len(found.sources), f'media = "{rival}' in found.notices[0]) == (logs, True)
    assert len(logs_at(tmp_path / "logs", media=[found.layout.rival])) == 9 - logs
    _, notices = set_up_profile(Home(tmp_path / "home").folder("cell"), tmp_path / "logs")
    assert notices == found.notices


def test_cameras_that_are_named_by_serial_numbers_are_one_log(tmp_path):
    takes(tmp_path, grid("run{run}/{sensor}.wav", "18026681 22008760 22008760-stereo", step_s=0))
    assert [*logs_at(tmp_path)] == ["run1", "run2", "run3"]


def test_a_video_and_a_sound_in_each_folder_are_one_log_in_any_language(tmp_path):
    for run in 1, 2, 3:
        film(tmp_path / f"Versuch{run}" / "Kamera.mp4", range(6))
        takes(tmp_path, {f"Versuch{run}/Mikrofon.wav": 0.6})
    assert logs_at(tmp_path) == {f"Versuch{run}": "kamera mikrofon" for run in (1, 2, 3)}


def test_an_attempts_folder_may_bear_its_outcome(tmp_path):
    takes(tmp_path, grid("run{run}_failed/{sensor}.wav", "cam0 cam1", step_s=0))
    assert logs_at(tmp_path / "run1_failed") == {"run1_failed": "cam0 cam1"}
    assert len(logs_at(tmp_path)) == 3


def test_a_sensor_keeps_its_name_in_any_case_and_when_the_other_is_missing(tmp_path):
    takes(tmp_path, grid("{run}/{sensor}.wav", "top wrist") | {"4/Wrist.WAV": 0.1})
    assert logs_at(tmp_path)["4"] == "wrist"


@pytest.mark.parametrize("own_profile", [None, "[labels]\nby_example = false\n"])
def test_no_log_changes_when_more_files_arrive(tmp_path, own_profile):
    logs = takes(tmp_path / "logs", grid("run{run}/{sensor}.wav", "top wrist"))
    if own_profile:
        (logs / "regrasp.toml").write_text(own_profile)

    def found():
        folder, _ = set_up_profile(Home(tmp_path / "home").folder("cell"), logs)
        return search(logs, load_profile(folder.profile_file).logs)

    before = list(map(identify, found().sources))
    takes(logs, grid("run{run}/{sensor}.wav", "side") | grid("{sensor}{run}.wav", "a b c d"))
    assert list(map(identify, found().sources)) == before
    assert "fits no pattern of `media`" in str(found().unread[0])


def test_a_model_finds_its_streams_in_one_file_one_folder_or_new_clips(tmp_path):
    takes(tmp_path, grid("{sensor}/{run}.wav", "top wrist") | {"new/a.wav": 0.1, "new/b.wav": 0.2})

    def streams(path, pattern):
        sources = logs_to_replay(tmp_path / path, LogSettings(media=[pattern]))
        return [list(regrasp.read(source).streams) for source in sources]

    assert streams("top/2.wav", "{stream:top|wrist}/{log}.*") == [["top", "wrist"]]
    assert streams("new", "{log}/{stream:a|b}.*") == [["a", "b"]]
    assert streams("new/a.wav", "{log}/ch1.*") == [["audio"]]
    assert streams("new", "{log}/ch1.*") == [["audio"], ["audio"]]


def test_a_sound_file_that_is_named_as_a_video_is_its_sound(tmp_path):
    film(takes(tmp_path, {"1.wav": 0.2}) / "1.mp4", range(6))
    assert logs_at(tmp_path) == {"1.mp4": "video audio"}


def test_a_converted_copy_is_not_read_twice(tmp_path):
    record(takes(tmp_path, {"a.wav": 1}) / "a.mp3", sounds=[hiss(0)], codecs=(None, "mp3"))
    assert logs_at(tmp_path) == {"a.wav": "audio"}
    assert str(search(tmp_path).unread[0]).startswith("a.mp3 is taken for a converted copy")


def test_strays_among_other_logs_are_read_only_when_asked_for(tmp_path):
    film(tmp_path / "run.mp4", range(3))
    film(tmp_path / "extra/demo.mp4", range(4))
    (tmp_path / "run.csv").write_text(TABLE)
    (tmp_path / "extra/app.ts").write_text("Global code")
    assert logs_at(tmp_path) == {"run.csv": "table video"}
    asked_for = logs_at(tmp_path, media=["{log}.*"])
    assert asked_for == {"run.csv": "table video", "extra/demo.mp4": "video"}


@pytest.mark.parametrize(
    "table", ["file,time\n0.wav,5\n1.wav,6\n2.wav,9\n", "take,mass\n0,3\n1,4\n", "a,b\nx,y\n"]
)
def test_a_table_about_the_clips_is_no_log(tmp_path, table):
    takes(tmp_path, {f"{number}.wav": 0.1 for number in range(8)})
    (tmp_path / "metadata.csv").write_text(table)
    found = search(tmp_path)
    assert (len(found.sources), [entry.name for entry in found.unread]) == (8, ["metadata.csv"])


def test_a_table_that_arrives_takes_no_clips_for_its_cameras(tmp_path):
    for number in range(3):
        film(tmp_path / f"{number}.mp4", range(3 + number))
    (tmp_path / "power.csv").write_text(TABLE)
    assert list(logs_at(tmp_path, media=["{log}.*"])) == ["0.mp4", "1.mp4", "2.mp4", "power.csv"]

"""LeRobot datasets give one log for each episode, with each frame beside its own row."""

import json
import shutil

import av
import numpy as np
import pyarrow as pa
import pytest

from regrasp.core.errors import UnreadableLogError
from regrasp.core.roles import Role
from regrasp.ingest.reader import DEFAULTS, find_logs, read, read_frames
from regrasp.profile.logs import LogSettings
from tests.ingest.containers.writing import (
    CAMERA,
    FPS,
    episode_rows,
    frame_numbers,
    ids,
    image_file,
    pictures,
    remarks,
    save_table,
    v2_table,
    v2_video,
    v3_video,
    write_info,
    write_v2,
    write_v3,
)
from tests.ingest.filming import film, join_films, numbered

STATE = "observation.state"


def elbows(log):
    return log.streams[STATE]["elbow"].to_pylist()


def describe(folder, **features):
    info = json.loads((folder / "meta/info.json").read_text())
    info["features"] |= features
    (folder / "meta/info.json").write_text(json.dumps(info))


def only_table(folder, table, **info):
    write_info(folder, "v2.1", has_camera=False, **info)
    save_table(v2_table(folder, 0), table)
    return folder


@pytest.mark.parametrize("write", [write_v2, write_v3])
def test_each_episode_is_a_log_with_its_rows_frames_and_task(tmp_path, write):
    write(tmp_path / "cubes", [5, 20, 3])
    sources = find_logs(tmp_path)
    assert [source.format for source in sources] == ["lerobot"] * 3
    log = read(sources[1])
    assert elbows(log) == frame_numbers(sources[1]) == list(range(5, 25))
    assert log.roles == {STATE: Role.JOINTS, CAMERA: Role.RGB, "task": Role.TEXT}
    assert log.times(CAMERA) == pytest.approx(np.arange(20) * 1e9 / FPS, abs=100)
    assert log.streams["task"]["value"].to_pylist() == ["Pick the cube."] * 20
    brightness = [numbered(number).mean() / 255 for number in range(5, 25)]
    assert log.streams[CAMERA]["brightness"].to_pylist() == pytest.approx(brightness, abs=0.01)
    assert not log.warnings


def test_summed_offsets_that_drift_by_frames_shift_no_frame(tmp_path):
    count, length, rounded_s = 30, 4, 0.135
    assert (count - 1) * rounded_s * FPS > (count - 1) * length + 1
    for source in find_logs(write_v3(tmp_path, [length] * count, [rounded_s] * count)):
        log = read(source)
        assert (frame_numbers(source), log.warnings) == (elbows(log), ())


def test_an_episode_is_found_by_time_in_a_video_that_holds_unlisted_frames(tmp_path):
    sources = find_logs(write_v3(tmp_path, [7, 8, 7], filmed=range(40)))
    assert [frame_numbers(each) for each in sources] == [elbows(read(each)) for each in sources]


@pytest.mark.parametrize(("frames", "kept"), [(9, 9), (11, 10)])
def test_a_video_one_frame_off_its_table_is_reported_and_nothing_is_invented(
    tmp_path, frames, kept
):
    film(v2_video(write_v2(tmp_path, [10]), 0), range(frames))
    (source,) = find_logs(tmp_path)
    log = read(source)
    assert (len(log.streams[STATE]), frame_numbers(source)) == (10, list(range(kept)))
    assert log.times(CAMERA).tolist() == log.times(STATE)[:kept].tolist()
    assert [(each.kind, each.value) for each in log.warnings] == [("frame_count", 10 - frames)]


def test_a_short_episode_in_a_shared_video_takes_no_frame_of_the_next(tmp_path):
    filmed = [*range(9), *range(10, 20)]
    short, whole = find_logs(write_v3(tmp_path, [10, 10], [9 / FPS, 10 / FPS], filmed))
    assert (frame_numbers(short), frame_numbers(whole)) == (filmed[:9], filmed[9:])
    assert (remarks(read(short)), remarks(read(whole))) == ([("frame_count", CAMERA)], [])


def test_a_frame_dropped_in_the_middle_leaves_its_own_row_empty(tmp_path):
    path = v2_video(write_v2(tmp_path, [6]), 0)
    with av.open(film(tmp_path / ".all.mp4", range(6), g="1")) as old, av.open(path, "w") as new:
        new.add_stream_from_template(old.streams.video[0])
        packets = list(old.demux())
        new.mux(packets[:2] + packets[3:6])
    (source,) = find_logs(tmp_path)
    times = [frame.log_time_ns for frame in read_frames(source, CAMERA, DEFAULTS)]
    assert frame_numbers(source) == [0, 1, 3, 4, 5]
    assert times == read(source).times(STATE)[[0, 1, 3, 4, 5]].tolist()


@pytest.mark.parametrize(("content", "kind"), [(None, "missing_stream"), (b"lfs", "undecodable")])
def test_a_lost_video_is_named_and_the_rest_is_used(tmp_path, content, kind):
    video = v2_video(write_v2(tmp_path, [4]), 0)
    video.write_bytes(content) if content else video.unlink()
    log = read(tmp_path)
    assert (elbows(log), remarks(log)) == ([0, 1, 2, 3], [(kind, CAMERA)])


def test_ids_survive_moving_appending_and_conversion_to_version_3(tmp_path):
    first_two = ids(write_v2(tmp_path / "early", [5, 6]))
    later = write_v2(tmp_path / "later", [5, 6, 7])
    converted = write_v3(tmp_path / "converted", [5, 6, 7])
    join_films(v3_video(converted), [v2_video(later, episode) for episode in range(3)])
    assert ids(later)[:2] == first_two
    assert ids(converted) == ids(later)
    assert len(set(ids(later))) == 3


def test_a_changed_value_or_frame_changes_the_id_of_its_episode_alone(tmp_path):
    before = ids(write_v2(tmp_path, [4, 4, 4]))
    save_table(v2_table(tmp_path, 0), episode_rows(0, 1, 4))
    film(v2_video(tmp_path, 1), [4, 5, 6, 99])
    assert [old == new for old, new in zip(before, ids(tmp_path), strict=True)] == [0, 0, 1]


@pytest.mark.parametrize(
    ("names", "channels"),
    [
        ([["a", "b"]], ["a", "b"]),
        ({"motors": ["a", "b"]}, ["a", "b"]),
        ({"b": 1, "a": 0}, ["a", "b"]),
        (["state"], ["0", "1"]),
        (["a", "a"], ["a", "a_2"]),
        (None, ["0", "1"]),
    ],
)
def test_channels_are_named_in_any_spelling_or_else_numbered(tmp_path, names, channels):
    assert (
        read(only_table(tmp_path, episode_rows(0, 0, 3), names=names)).channels(STATE) == channels
    )


def test_columns_that_state_the_answer_are_no_signals(tmp_path):
    names = ["next.reward", "next.success", "is_intervention", "action", "observation.wrench"]
    log = read(only_table(tmp_path, episode_rows(0, 0, 2, **{name: [0, 1] for name in names})))
    assert [log.roles[name] for name in names] == [*[Role.STATE] * 3, Role.COMMAND, Role.WRENCH]


def test_images_within_the_table_are_frames_and_a_broken_one_is_counted(tmp_path):
    files = [image_file(numbered(5)), b"broken", image_file(numbered(7))]
    images = [{"bytes": each, "path": "frame.png"} for each in files]
    (source,) = find_logs(only_table(tmp_path, episode_rows(0, 0, 3, **{CAMERA: images})))
    assert frame_numbers(source) == [5, 0, 7]
    assert [(each.kind, each.value) for each in read(source).warnings] == [("undecodable", 1)]


def test_empty_cells_are_no_rows_and_a_ragged_column_is_named(tmp_path):
    columns = {"force": [[1.0], None, [3.0]], "boxes": [[1.0], [], [1.0, 2.0]]}
    log = read(only_table(tmp_path, episode_rows(0, 0, 3, **columns)))
    assert log.times("force").tolist() == log.times(STATE)[[0, 2]].tolist()
    assert remarks(log) == [("left_out", "boxes")]


def test_rows_keep_their_order_where_the_clock_restarts(tmp_path):
    log = read(only_table(tmp_path, episode_rows(0, 0, 20, timestamp=[*np.arange(10) / FPS] * 2)))
    assert elbows(log) == list(range(20))
    assert (log.span_ns, remarks(log)) == (pytest.approx((0, 19e9 / FPS)), [("clock_jump", None)])


def test_a_damaged_episode_costs_no_other(tmp_path):
    v2_table(write_v2(tmp_path, [3, 3]), 0).write_text("version https://git-lfs.github.com/spec/v1")
    damaged, whole = find_logs(tmp_path)
    assert elbows(read(whole)) == [3, 4, 5]
    with pytest.raises(UnreadableLogError, match="git lfs pull"):
        read(damaged)


@pytest.mark.parametrize(
    ("info", "cause"),
    [
        ("{", "malformed"),
        (json.dumps({"codebase_version": "v2.1", "fps": 0}), "fps"),
        (json.dumps({"codebase_version": "v1.6", "fps": 30}), "is LeRobot v1.6"),
    ],
)
def test_a_dataset_that_is_badly_described_is_refused_as_one(tmp_path, info, cause):
    (write_v2(tmp_path / "cubes", [3, 3]) / "meta/info.json").write_text(info)
    with pytest.raises(UnreadableLogError, match=f"cubes: .*{cause}"):
        read(tmp_path)


def test_a_dataset_without_its_data_is_refused(tmp_path):
    shutil.rmtree(write_v3(tmp_path, [3]) / "data")
    with pytest.raises(UnreadableLogError, match="holds no episode's data"):
        read(tmp_path)


def test_a_table_that_expands_without_end_is_refused_with_the_limit(tmp_path):
    notes = pa.DictionaryArray.from_arrays(np.zeros(200_000, np.int32), ["x" * 30_000])
    write_info(tmp_path, "v2.1")
    save_table(v2_table(tmp_path, 0), pa.table({"notes": notes}), store_schema=False)
    with pytest.raises(UnreadableLogError, match='unpacks "notes" past the limit'):
        read(tmp_path)


def test_features_that_are_not_read_are_named(tmp_path):
    film(tmp_path / "videos/chunk-000/side/episode_000000.mp4", range(3))
    describe(write_v2(tmp_path, [3]), sound={"dtype": "audio"})
    assert remarks(read(tmp_path)) == [("left_out", "sound"), ("left_out", "side")]


def test_times_in_milliseconds_are_known_by_the_stated_rate(tmp_path):
    log = read(only_table(tmp_path, episode_rows(0, 0, 4, timestamp=[0, 33, 67, 100])))
    assert (log.span_ns, remarks(log)) == ((0, 10**8), [("converted", None)])


def test_times_and_a_video_at_another_rate_than_the_stated_one_are_reported(tmp_path):
    save_table(
        v2_table(write_v2(tmp_path, [3]), 0), episode_rows(0, 0, 9, timestamp=np.arange(9) / 90)
    )
    film(v2_video(tmp_path, 0), range(8), fps=90)
    (source,) = find_logs(tmp_path)
    assert frame_numbers(source) == list(range(8))
    assert remarks(read(source)) == [
        ("index_mismatch", None),
        ("frame_count", CAMERA),
        ("index_mismatch", CAMERA),
    ]


def test_a_cut_video_keeps_its_frames_beside_their_rows(tmp_path):
    path = film(v2_video(write_v2(tmp_path, [60]), 0), range(60), muxing={"movflags": "faststart"})
    path.write_bytes(path.read_bytes()[:-300])
    (source,) = find_logs(tmp_path)
    log, numbers = read(source), frame_numbers(source)
    assert 30 < len(numbers) < 60
    assert log.times(CAMERA).tolist() == log.times(STATE)[numbers].tolist()
    assert remarks(log) == [("truncated", CAMERA)]


def depth_video(folder, codes, layout="gray12le", **stated):
    """Its camera's name does not say that it is depth."""
    path = v2_video(write_v2(folder, [1]), 0)
    path.unlink()
    frame = av.VideoFrame(16, 16, layout)
    for plane in frame.planes:
        np.frombuffer(plane, "<u2").reshape(plane.height, -1)[:, :4] = codes
    with av.open(path.with_suffix(".mkv"), "w") as file:
        stream = file.add_stream("ffv1", FPS, width=16, height=16, pix_fmt=layout)
        file.mux([*stream.encode(frame), *stream.encode()])
    details = {f"video.{key}": value for key, value in stated.items()}
    describe(folder, **{CAMERA: {"dtype": "video", "info": {"is_depth_map": True, **details}}})
    return find_logs(folder)[0]


@pytest.mark.parametrize("layout", ["gray12le", "yuv420p12le"])
@pytest.mark.parametrize(
    ("stated", "distances"),
    [
        (
            {"depth_min": 0.5, "depth_max": 7.5, "shift": 0.5, "use_log": True},
            [0, 1500, 3500, 7500],
        ),
        ({"depth_min": 1, "depth_max": 4, "shift": 3.5, "use_log": False}, [0, 2000, 3000, 4000]),
        ({"depth_min": 0, "depth_max": 90, "use_log": False}, [0.0, 30.0, 60.0, 90.0]),
    ],
)
def test_depth_codes_become_distances(tmp_path, layout, stated, distances):
    source = depth_video(tmp_path, [0, 1365, 2730, 4095], layout, **stated)
    log = read(source)
    assert repr(pictures(source, CAMERA)[0][0, :4].tolist()) == repr(distances)
    assert (log.roles[CAMERA], remarks(log)) == (Role.DEPTH, [("converted", CAMERA)])


def test_an_earlier_model_still_gets_the_codes(tmp_path):
    source = depth_video(tmp_path, [0, 1, 2, 3], depth_min=1, depth_max=4, use_log=False)
    (frame,) = read_frames(source, CAMERA, LogSettings(as_stored=True))
    assert frame.data[0, :4].tolist() == [0, 1, 2, 3]


def test_codes_without_their_scale_do_not_pass_for_millimetres(tmp_path):
    log = read(depth_video(tmp_path, [0, 1, 2, 3], depth_max=4))
    assert (log.roles[CAMERA], remarks(log)) == (Role.RGB, [("assumed_format", CAMERA)])


def test_depth_images_of_millimetres_as_floats_come_in_metres(tmp_path):
    image = {"bytes": image_file(np.full((16, 16), 1500, np.float32), "TIFF")}
    only_table(tmp_path, episode_rows(0, 0, 1, depth=[image]))
    describe(tmp_path, depth={"dtype": "image", "info": {"depth_unit": "mm"}})
    assert pictures(find_logs(tmp_path)[0], "depth")[0][0, 0] == 1.5


def test_rows_of_a_long_episode_keep_their_beat_though_float32_rounds_their_times(tmp_path):
    rows = 600 * FPS
    (source,) = find_logs(only_table(tmp_path, episode_rows(0, 0, rows)))
    assert np.abs(read(source).times(STATE) - np.arange(rows) * 1e9 / FPS).max() <= 1

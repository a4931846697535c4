"""Frames, embeddings and actions in windows. Every row and every picture shows its own number."""

import json
import pickle
import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pytest
import torch
from safetensors.torch import save_file
from torch.utils.data import ConcatDataset, DataLoader, default_collate

import regrasp
from regrasp.embed.networks import ResNet18
from regrasp.releases.loading import cache
from regrasp.releases.loading.cache import RecordFile, build_all
from regrasp.releases.loading.frame_codecs import Mpeg2Codec
from regrasp.storage.bucket import Store
from regrasp.storage.home import LAKE_NOTE, Home
from regrasp.storage.release import find_release
from tests.audit.history import flip_byte
from tests.engine.driving import work_in_this_process
from tests.ingest.containers import writing
from tests.ingest.containers.writing import CAMERA, FPS
from tests.ingest.filming import film, number_of, numbered
from tests.releases.faulty_s3 import serving
from tests.releases.test_manual import ROOT
from tests.shell import answer

pytestmark = pytest.mark.slow

WRIST, DEPTH = "observation.images.wrist", "observation.images.depth"
LOGS, ROWS, ROWS_PER_EPISODE, WRIST_EVERY, WRIST_FIRST = 3, 60, 30, 3, 2
ACTIONS = ["wrist", "stop", "base"]
"""Not in the order of the alphabet, and with one that is kept from models for its name."""
STEPS, FAR = 6, 5_000_000
SECONDS = STEPS / FPS
LARGE = (160, 480)
PROFILE = f"""
[episodes]
by = "column"
stream = "attempt"
column = "value"
[privacy]
no_people = ["*"]
[embed]
backbone = "resnet18"
weights = "WEIGHTS"
rate_hz = 1.5
cameras = ["{CAMERA}"]
"""


def write_log(folder, log):
    numbers = np.arange(log * ROWS, (log + 1) * ROWS)
    noise = np.random.default_rng(log).normal(size=ROWS)
    wrist = [
        writing.image_file(numbered(number)[:, : None if log else 80])
        if number % WRIST_EVERY == WRIST_FIRST
        else None
        for number in numbers
    ]
    depths = (np.tile(np.uint16([1000 + number, 4000]), (24, 16)) for number in numbers)
    columns = {
        "action": np.column_stack([numbers, -numbers, noise]).tolist(),
        "encoder": FAR + numbers / 100 + noise / 1000,
        "attempt": numbers // ROWS_PER_EPISODE + 1,
        WRIST: pa.array(wrist, pa.binary()),
    }
    columns |= {DEPTH: list(map(writing.image_file, depths))} if log else {}
    rows = writing.episode_rows(log, numbers[0], ROWS, **columns)
    writing.save_table(writing.v2_table(folder, log), rows)
    film(writing.v2_video(folder, log), numbers, preset="ultrafast")


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    root = tmp_path_factory.mktemp("windows")
    logs = root / "pick"
    writing.write_info(logs, "v2.1")
    info = json.loads((logs / "meta/info.json").read_text())
    info["features"]["action"] = {"dtype": "float32", "names": ACTIONS}
    (logs / "meta/info.json").write_text(json.dumps(info))
    for log in range(LOGS):
        write_log(logs, log)
    save_file(ResNet18().state_dict(), root / "model.safetensors")
    (logs / "regrasp.toml").write_text(PROFILE.replace("WEIGHTS", str(root)))
    with pytest.MonkeyPatch.context() as monkeypatch:
        work_in_this_process(monkeypatch)
        answer("run", logs, "--until", "release", "--home", root / "home")
    return root / "home"


@pytest.fixture
def data(home):
    data = regrasp.dataset("pick@1", home)
    assert len(data.episodes) == LOGS * ROWS // ROWS_PER_EPISODE
    return data


def whole(windows):
    return next(iter(DataLoader(windows, len(windows))))


def rows_of(windows, batch):
    """Windows x steps: the number of each step's row in the source."""
    return batch.signals[..., windows.channels.index("observation.state:elbow")].long()


def shown(frames):
    """The number in each picture, at whatever size."""
    height, width = frames.shape[-2:]
    pictures = frames[..., :: height // 32, :: width // 96].flatten(0, 1).permute(0, 2, 3, 1)
    return torch.tensor([number_of(one.numpy()) for one in pictures]).reshape(frames.shape[:2])


def test_a_plain_call_still_gives_three_fields(data):
    signals, failure, cause = whole(data.windows(SECONDS))
    extended = whole(data.windows(SECONDS, actions=1))
    assert all(map(torch.equal, (signals, failure, cause), extended[:3]))
    assert (extended.frames, extended.embeddings) == ({}, {})


@pytest.mark.parametrize(
    ("frame_steps", "steps", "size"),
    [(1, [5], LARGE), (2, [0, 5], None), ([-1, 2, -2], [5, 2, 4], LARGE), ("all", range(6), None)],
)
def test_frames_are_those_of_their_steps(data, frame_steps, steps, size):
    windows = data.windows(SECONDS, frames=CAMERA, frame_steps=frame_steps, size=size)
    batch = whole(windows)
    frames = batch.frames[CAMERA]
    assert frames.shape == (len(windows), len(steps), 3, *(size or (32, 96)))
    assert frames.dtype == torch.uint8
    assert torch.equal(shown(frames), rows_of(windows, batch)[:, list(steps)])
    assert batch.has_frame[CAMERA].all()


def test_a_slow_camera_gives_its_newest_frame_and_none_of_another_episode(data):
    windows = data.windows(SECONDS, frames="*wrist", frame_steps="all", size=(32, 96))
    batch = whole(windows)
    rows, has_frame = rows_of(windows, batch), batch.has_frame[WRIST]
    rows_ago = (rows - WRIST_FIRST) % WRIST_EVERY
    assert torch.equal(has_frame, rows % ROWS_PER_EPISODE >= WRIST_FIRST)
    assert not batch.frames[WRIST][~has_frame].any()
    ages_s = torch.where(has_frame, rows_ago / FPS, torch.inf)
    torch.testing.assert_close(batch.frame_age_s[WRIST], ages_s, atol=1e-4, rtol=0)
    is_uncropped = has_frame & (rows >= ROWS)
    assert torch.equal(shown(batch.frames[WRIST])[is_uncropped], (rows - rows_ago)[is_uncropped])


def test_depth_is_in_metres_and_unblended_and_a_log_without_it_is_marked(data):
    windows = data.windows(SECONDS, frames=[DEPTH], size={DEPTH: (6, 5)})
    batch = whole(windows)
    rows, depth_m = rows_of(windows, batch)[:, -1], batch.frames[DEPTH]
    assert depth_m.shape[1:] == (1, 1, 6, 5)
    assert torch.equal(batch.has_frame[DEPTH][:, 0], rows >= ROWS)
    for row, picture in zip(rows[rows >= ROWS], depth_m[rows >= ROWS], strict=True):
        assert picture.unique().tolist() == pytest.approx([1 + int(row) / 1000, 4])


def test_lossless_frames_are_the_stored_ones(data):
    windows = data.windows(1 / FPS, frames=CAMERA, lossless=True)
    stored = next(data.frames(windows.locate(0)[0], CAMERA)).data
    np.testing.assert_array_equal(windows[0].frames[CAMERA][0], stored.transpose(2, 0, 1))


def test_compressed_frames_of_an_odd_size_keep_their_colours(tmp_path):
    y, x = np.mgrid[:131, :201]
    pictures = [np.dstack([x + 9 * at, y + 40, 240 - x]).astype(np.uint8) for at in range(5)]
    codec, out = Mpeg2Codec(), np.empty((3, 3, 131, 201), np.uint8)
    file = RecordFile(tmp_path / "frames", lambda: codec.encode(enumerate(pictures)), 5)
    codec.decode(file.held_at(np.array([3, 4, 3]), codec.group), out)
    errors = out.transpose(0, 2, 3, 1) - np.array(pictures, float)[[3, 4, 3]]
    assert np.abs(errors).mean() < 1.5
    assert np.abs(errors.mean(axis=(0, 1, 2))).max() < 0.6


@pytest.mark.parametrize("first_action", [0, 1])
def test_actions_keep_their_index_and_end_with_the_episode(data, first_action):
    windows = data.windows(SECONDS, actions=4, first_action=first_action)
    batch = whole(windows)
    newest = rows_of(windows, batch)[:, -1:]
    wanted = newest + first_action + torch.arange(4)
    last = newest - newest % ROWS_PER_EPISODE + ROWS_PER_EPISODE - 1
    assert windows.action_channels == tuple(f"action:{name}" for name in ACTIONS)
    assert batch.actions.dtype == torch.float32
    assert torch.equal(batch.actions[..., 0].long(), wanted.minimum(last))
    assert torch.equal(batch.actions[..., 1], -batch.actions[..., 0])
    assert torch.equal(batch.has_action, (wanted <= last)[..., None].expand(-1, -1, 3))
    assert ("action:wrist" in windows.channels) == bool(first_action)


def test_a_large_action_has_no_offset_and_keeps_its_digits(data):
    windows = data.windows(SECONDS, actions=1, action_channels="encoder")
    batch = whole(windows)
    expected = FAR + (rows_of(windows, batch)[:, -1].double() + 1) / 100
    errors = (batch.actions[:, 0, 0] - expected)[batch.has_action[:, 0, 0]]
    assert errors.abs().max() < 0.005
    assert windows.offsets.max() > FAR


def test_chosen_channels_are_in_the_robots_order(data):
    windows = data.windows(SECONDS, channels=["observation.state", "action:wrist"])
    names = "observation.state:shoulder", "observation.state:elbow", "action:wrist"
    assert windows.channels == names
    shoulder, elbow, wrist = windows[7].signals.T
    assert (shoulder == -1).all()
    assert (elbow == wrist).all()


def test_embeddings_are_the_newest_of_the_episode(data):
    windows = data.windows(1 / FPS, embeddings=True)
    batch = whole(windows)
    for index, vector in enumerate(batch.embeddings[CAMERA][:, 0].numpy()):
        episode_id, time_ns = windows.locate(index)
        stored = data.embeddings(episode_id, CAMERA) if index % 7 == 0 else None
        if stored:
            arrived = stored.vectors[stored.time_ns <= time_ns]
            assert batch.has_embedding[CAMERA][index, 0] == bool(len(arrived))
            np.testing.assert_array_equal(vector, arrived[-1] if len(arrived) else 0)
    assert 0.5 < batch.has_embedding[CAMERA].float().mean() < 1


def test_a_restricted_dataset_gives_its_own_episodes_alone(data, home):
    [episode_id] = data.episodes["episode_id"][1:2].to_pylist()
    restricted = regrasp.Dataset(find_release(Home.at(home), "pick@1").only([episode_id]))
    windows = restricted.windows(SECONDS, frames=True, size=(32, 96), embeddings=True, actions=40)
    batch = whole(windows)
    seen = torch.hstack([shown(batch.frames[CAMERA]), batch.actions[..., 0].long()])
    assert len((seen // ROWS_PER_EPISODE).unique()) == 1
    assert windows.cameras == (DEPTH, CAMERA, WRIST)


def test_batches_that_are_kept_stay_as_they_were_while_workers_use_their_memory_again(data):
    windows = data.windows(SECONDS, frames=CAMERA, size=LARGE)
    for workers in 0, 2:
        kept = []
        for number, batch in enumerate(DataLoader(windows, 3, shuffle=True, num_workers=workers)):
            rows = rows_of(windows, batch)[:, -1:]
            assert torch.equal(shown(batch.frames[CAMERA]), rows)
            kept += [(batch.frames[CAMERA][1:], rows[1:])] * (number % 3 == 0)
        assert all(torch.equal(shown(frames), rows) for frames, rows in kept)


def test_other_ways_of_collating_give_the_same_batch(data):
    windows = data.windows(SECONDS, frames=CAMERA, size=LARGE, embeddings=True, actions=2)
    loaders = [
        DataLoader(ConcatDataset([windows]), 4),
        DataLoader(pickle.loads(pickle.dumps(windows)), 4),
        DataLoader(windows, 4, num_workers=1, collate_fn=lambda some: default_collate(list(some))),
    ]
    for loader in loaders:
        torch.testing.assert_close(next(iter(loader)), windows.batch(range(4)))


def test_spawned_workers_give_the_same_batches(data):
    windows = data.windows(SECONDS, frames=CAMERA, size=LARGE, embeddings=True, actions=2)
    loader = DataLoader(windows, 10, num_workers=1, multiprocessing_context="spawn")
    for spawned, own in zip(loader, DataLoader(windows, 10), strict=True):
        torch.testing.assert_close(spawned, own)


def cut_short(path):
    path.write_bytes(path.read_bytes()[:-24])


@pytest.mark.parametrize("damage", [flip_byte, cut_short, lambda path: path.write_bytes(b"")])
def test_a_damaged_file_is_written_again(tmp_path, damage):
    records = [(10, b"a" * 99), (20, b"b" * 99)]
    file = RecordFile(tmp_path / "records", lambda: records, 10)
    file.build()
    damage(file.path)
    held = file.held_at(np.array([9, 10, 25]))
    assert (held.numbers, held.records) == ([-1, 0, 1], {0: b"a" * 99, 1: b"b" * 99})


def test_an_interrupted_build_leaves_nothing_and_several_at_once_write_once(tmp_path):
    calls = []

    def make():
        calls.append(1)
        yield 1, b"first"
        if len(calls) == 1:
            raise KeyboardInterrupt

    file = RecordFile(tmp_path / "records", make, 1)
    with pytest.raises(KeyboardInterrupt):
        file.build()
    assert not [path for path in tmp_path.iterdir() if path.suffix != ".lock"]
    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(RecordFile.build, [file] * 4))) == 1
    assert len(calls) == 2


def test_a_cache_that_would_not_fit_is_refused_early(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "disk_usage", lambda _: SimpleNamespace(free=10**8))
    short = [RecordFile(tmp_path / str(at), lambda: [(1, bytes(968))], 1) for at in range(4)]
    long = replace(short[0], path=tmp_path / "long", length_ns=2 * 10**6)
    with pytest.raises(regrasp.RegraspError, match=r"about 2\.0 GB more, and 0\.1 GB are free"):
        build_all([*short, long], "Caching")


def test_gc_removes_the_cache_and_an_erased_log_does_not_come_back(home, tmp_path):
    copy = shutil.copytree(home, tmp_path / "home")
    data = regrasp.dataset("pick@1", copy)
    windows = data.windows(SECONDS, frames=CAMERA, embeddings=True, actions=2)
    before, folder = whole(pickle.loads(pickle.dumps(windows))), copy / "profiles/pick/cache"
    answer("gc", "--home", copy)
    assert not [path for path in folder.rglob("*") if path.is_file()]
    torch.testing.assert_close(whole(windows), before)
    answer("erase", data.episodes["log_id"][0].as_py(), "--reason", "asked", "--home", copy)
    assert not [path for path in folder.rglob("*/*") if path.is_file()]
    with pytest.raises(regrasp.RegraspError, match="erased after it was opened"):
        whole(windows)


def test_a_lake_in_a_bucket_is_read_by_forked_workers_too(data, home, tmp_path, monkeypatch):
    asked = {"frames": CAMERA, "embeddings": True, "actions": 2}
    expected = whole(data.windows(SECONDS, **asked))
    copy = shutil.copytree(home, tmp_path / "home", ignore=shutil.ignore_patterns("lake", "cache"))
    (copy / LAKE_NOTE).unlink()
    with serving() as (bucket, settings):
        for name, value in (settings | {"REGRASP_LAKE": "s3://robots/lake"}).items():
            monkeypatch.setenv(name, value)
        Store.clear_instance_cache()
        lake = str(Home.at(copy).folder("pick").lake)
        bucket.upload(home / "profiles/pick/lake", lake.removeprefix("s3://robots/"))
        windows = regrasp.dataset("pick@1", copy).windows(SECONDS, **asked)
        shutil.rmtree(copy / "profiles/pick/cache/frames")
        [batch] = DataLoader(windows, len(windows), num_workers=1, timeout=60)
        Store.clear_instance_cache()
    torch.testing.assert_close(batch, expected)


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({"frames": "top"}, f'no camera "top". Choose: .*{CAMERA}'),
        ({"frames": 4}, "give `frame_steps`"),
        ({"frames": WRIST}, r"3 x 32 x \d+ uint8, but its first .* size=\(32, "),
        ({"frames": True, "frame_steps": 7}, "count from 1 to 6"),
        ({"frames": True, "size": (0, 9)}, r"\(height, width\)"),
        ({"size": 64}, "need frames=True"),
        ({"embeddings": WRIST}, f"Choose: {CAMERA}"),
        ({"actions": True}, "how many steps"),
        ({"actions": 2, "action_channels": "actoin"}, "Choose: action, "),
        ({"actions": 2, "first_action": 0, "channels": "action"}, "both a signal and the action"),
    ],
)
def test_a_wrong_argument_is_refused_with_a_way_out(data, asked, message):
    with pytest.raises(regrasp.RegraspError, match=message):
        data.windows(SECONDS, **asked)


@pytest.mark.parametrize(
    ("pin", "asked", "message"),
    [
        ("cell@1", {"actions": 4}, "no actions.* Its streams are: table, video"),
        ("cell@1", {"embeddings": True}, r"no embeddings.*\[embed\]"),
        ("twin@1", {"frames": True}, "no camera's frames"),
    ],
)
def test_what_a_release_lacks_is_named(history, pin, asked, message):
    with pytest.raises(regrasp.RegraspError, match=message):
        regrasp.dataset(pin).windows(**asked)


def test_the_manuals_policy_trains(home, monkeypatch):
    monkeypatch.setenv("REGRASP_HOME", str(home))
    page, names = (ROOT / "docs/researchers.md").read_text(), {}
    [code] = re.findall(r"(?sm)^```python\n(.*?)```", page)
    exec(code, names)
    assert names["predicted"].shape == (32, 16, len(ACTIONS))
    assert names["eyes"][0].weight.grad.abs().sum() > 0


def test_a_table_gives_its_command_column_as_actions(history):
    windows = regrasp.dataset("twin@1").windows(0.5, actions=7)
    assert windows.action_channels == ("table:gripper.command",)
    assert windows[0].actions[:, 0].tolist() == [row % 7 for row in range(10, 17)]

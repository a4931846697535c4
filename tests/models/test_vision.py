"""A cell whose overhead camera alone sees the failure: a striped part turns, and is as bright."""

import json
import shutil
import subprocess
import sys

import av
import mlflow.pyfunc
import numpy as np
import pytest
import torch
from rerun.chunk import RrdReader
from safetensors.torch import save_file

import regrasp
from regrasp.embed.networks import ResNet18
from regrasp.storage.home import Home
from regrasp_runtime import Runtime
from tests import shell

pytestmark = pytest.mark.slow

S, SIDE, RATE_HZ, FRAMES, LOGS = 10**9, 128, 5, 12, 30
TURNS_AT = 7
PART = np.s_[32:64, 96:128]
PART_BOX = 0.75, 0.25, 1, 0.5
PROFILE = """
privacy.no_people = ["*"]
model.families = ["forest", "linear"]
embed = {{ backbone = "resnet18", weights = "{weights}" }}
"""
OWN_MODEL = """
import numpy as np

class Mine:
    def fit(self, data):
        self.watched = [name for name in data.channels if ":change." in name]
        assert set(self.watched) <= set(data.signals().column_names)
        assert set(self.watched) <= set(data.statistics["channel"].to_pylist())
        assert data.windows(seconds=0.4)[0].signals.shape[-1] == len(data.channels)

    def score(self, signals):
        return np.max([signals[name].to_numpy() for name in self.watched], axis=0)
"""
ON_THE_ROBOT = """
import json, sys
for name in ("regrasp", "torch", "pyarrow", "scipy", "onnx", "cv2", "PIL"):
    sys.modules[name] = None
import numpy as np
from regrasp_runtime import Runtime
runtime, frames = Runtime.load("."), enumerate(np.load("../frames.npy"))
alarms = [alarm for at, pixels in frames for alarm in runtime.see("video", at * 2 * 10**8, pixels)]
print(json.dumps([alarm.regions[0].box for alarm in alarms + runtime.finish()]))
"""


def write_clip(path, seed, *, turns, blinded=False):
    random = np.random.default_rng(seed)
    stripes = np.tile(np.arange(SIDE) // 4 % 2, (SIDE, 1))
    scene = 90 + 60 * stripes + random.integers(-8, 9)
    with av.open(path, "w") as file:
        video = file.add_stream("libx264", RATE_HZ, {"crf": "12"})
        video.width = video.height = SIDE
        for number in range(FRAMES):
            pixels = scene + random.normal(0, 2, scene.shape)
            if turns and number >= TURNS_AT:
                pixels[PART] = pixels[PART].T.copy()
            grey = pixels.astype(np.uint8) * (not blinded)
            file.mux(video.encode(av.VideoFrame.from_ndarray(grey, "gray")))
        file.mux(video.encode())
    return path


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    """A home with the model cell/1, whose folder of weights has since been deleted."""
    root = tmp_path_factory.mktemp("vision")
    for folder in "cell", "weights":
        (root / folder).mkdir()
    torch.manual_seed(0)
    save_file(ResNet18().state_dict(), root / "weights" / "model.safetensors")
    labels = ["log,start_s,kind,value"]
    for number in range(LOGS):
        write_clip(root / "cell" / f"run{number}.mp4", number, turns=not number % 3)
        told = ",failure,none" if number % 3 else f"{TURNS_AT / RATE_HZ},failure,turned"
        labels.append(f"run{number}.mp4,{told}")
    (root / "cell" / "labels.csv").write_text("\n".join(labels))
    (root / "cell" / "regrasp.toml").write_text(PROFILE.format(weights=root / "weights"))
    (root / "mine.py").write_text(OWN_MODEL)
    answer(root, "run", root / "cell")
    answer(root, "train", "cell@1", "--model", f"{root}/mine.py:Mine")
    shutil.rmtree(root / "weights")
    write_clip(root / "turned.mp4", 100, turns=True)
    write_clip(root / "usual.mp4", 101, turns=False)
    return root


def answer(root, *arguments):
    return shell.answer(*arguments, "--home", root / "home")


@pytest.fixture(scope="module")
def model(root):
    return regrasp.model("cell/1", root / "home")


@pytest.fixture(scope="module")
def log(root, model):
    return regrasp.read(root / "turned.mp4", model.profile.logs)


def test_an_alarm_says_where_in_the_picture_the_part_turned(root):
    predicted = answer(root, "predict", "cell/1", root / "turned.mp4", root / "usual.mp4")
    turned, usual = (log["alarms"] for log in predicted["logs"])
    assert usual == []
    assert turned[0]["time_ns"] == pytest.approx(TURNS_AT * S / RATE_HZ, abs=S / RATE_HZ)
    [region] = turned[0]["regions"]
    left, top, right, bottom = region["box"]
    assert region["stream"] == "video"
    assert np.all(np.array([left, top, -right, -bottom]) <= np.multiply(PART_BOX, [1, 1, -1, -1]))
    assert (right - left) * (bottom - top) <= 3 / 8


def test_the_card_names_the_backbone_and_the_hash_that_the_lake_holds(root, model):
    stored = regrasp.dataset("cell@1", root / "home").table("embeddings")
    backbone = model.card.backbone
    assert (backbone.name, backbone.cameras) == ("resnet18", ("video",))
    assert [backbone.weights_sha256] == stored["weights_sha256"].unique().to_pylist()


def test_the_export_sees_what_predict_sees_with_numpy_and_onnx_runtime_alone(root, model, log):
    answer(root, "export", "cell/1", root / "exported")
    runtime, expected, scores = Runtime.load(root / "exported"), model.predict(log), []
    for frame in log.frames("video"):
        runtime.see("video", frame.log_time_ns, frame.data)
        runtime.advance(frame.log_time_ns + S // 100)
        scores.append(runtime.score)
    steps = expected.time_ns.searchsorted(log.times("video"))
    assert scores == pytest.approx(expected.score[steps], abs=0.02)

    np.save(root / "frames.npy", [frame.data for frame in log.frames("video")])
    printed = subprocess.check_output([sys.executable, "-c", ON_THE_ROBOT], cwd=root / "exported")
    assert json.loads(printed) == [list(alarm.regions[0].box) for alarm in expected.alarms]


def test_a_users_own_model_gets_the_channels_in_fit_and_in_score(root):
    predicted = answer(root, "predict", "cell/2", root / "turned.mp4", root / "usual.mp4")
    assert [bool(log["alarms"]) for log in predicted["logs"]] == [True, False]


def test_the_pyfunc_scores_the_models_own_table_as_predict_does(root, model, log):
    mlflow.set_tracking_uri(Home.at(root / "home").tracking_uri)
    try:
        answers = mlflow.pyfunc.load_model("models:/cell/1").predict(model.signals(log).to_pandas())
    finally:
        mlflow.set_tracking_uri(None)
    assert answers["score"].to_numpy() == pytest.approx(model.predict(log).score)
    assert answers["blind"].isna().all()


def test_a_covered_lens_is_blind_and_never_a_quiet_pass(root):
    covered = write_clip(root / "covered.mp4", 102, turns=True, blinded=True)
    predicted = shell.regrasp("predict", "cell/1", covered, "--json", "--home", root / "home").json
    assert predicted["refused"] or predicted["logs"][0]["blind"]


def test_view_draws_the_box_on_the_camera(root):
    answer(root, "view", "run0.mp4", "--model", "cell/1", "--out", path := root / "seen.rrd")
    assert "/cameras/video/alarm" in {str(chunk.entity_path) for chunk in RrdReader(path).stream()}

"""Small logs with cameras, and random weights that stand in for a backbone's."""

import numpy as np
import torch
from safetensors.torch import save_file

from regrasp.embed.networks import ResNet18
from regrasp.engine.run import Run
from tests.ingest.bags.writing import START_NS, Sent, mcap_bytes, saved, wrenches

FRAME_NS, FRAMES = 100_000_000, 4
DAY_NS = 86_400 * 10**9


def random_state(seed=0):
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        return ResNet18().state_dict()


def write_weights(folder, state):
    folder.mkdir(parents=True, exist_ok=True)
    save_file(state, folder / "model.safetensors")
    return folder


def picture(seed, height=72, width=96):
    """Blocks of random colours."""
    blocks = np.random.default_rng(seed).integers(0, 256, (height // 8, width // 8, 3), np.uint8)
    return blocks.repeat(8, axis=0).repeat(8, axis=1)


def write_log(folder, number, cameras=(("/camera", 72, 96),), scene=None):
    """Every frame is another picture, or with a `scene` that one, with a little noise."""
    start_ns = START_NS + number * DAY_NS
    sent = wrenches(10 * FRAMES, start_ns)
    for topic, height, width in cameras:
        for frame in range(FRAMES):
            pixels = picture([number, frame], height, width)
            if scene is not None:
                pixels = picture(scene, height, width) // 8 * 7 + pixels // 8
            data = pixels.tobytes()
            image = {"height": height, "width": width, "step": 3 * width, "encoding": "rgb8"}
            time_ns = start_ns + frame * FRAME_NS
            sent.append(Sent(topic, "sensor_msgs/msg/Image", image | {"data": data}, time_ns))
    sent.sort(key=lambda message: message.time_ns)
    saved(folder / f"run-{number}.mcap", mcap_bytes(sent))


def write_profile(folder, logs, weights, more=""):
    """`more` continues the section [embed]."""
    own = f'weights = "{weights}"' if weights else ""
    folder.profile_file.parent.mkdir(parents=True, exist_ok=True)
    folder.profile_file.write_text(
        f'[logs]\nsource = "{logs}"\n[privacy]\nno_people = ["*"]\n'
        f'[embed]\nbackbone = "resnet18"\n{own}\n{more}\n'
    )


def run_until(folder, word):
    """The results, and the tally of the step embed."""
    run = Run(folder)
    tallies = {step.name: run.step(step.name) for step in run.graph.until(word)}
    return run.results, tallies["embed"]

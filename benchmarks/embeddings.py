"""What the embeddings cost, and what drift and the labeller gain from them.

python -m benchmarks.embeddings speed
python -m benchmarks.embeddings drift DATA [--backbone NAME]
python -m benchmarks.embeddings labeller HOME PIN

`speed` times each backbone on one thread, beside the same architecture in transformers. `drift`
takes the public clips of five cameras as they are, and then with their last episodes changed.
`labeller` holds out each group of a release in turn, such as one that benchmarks.vision made.
"""

import argparse
import os
import time
from collections import Counter
from dataclasses import replace
from pathlib import Path

import av
import cv2
import numpy as np
import pyarrow as pa
import torch

from regrasp.align.examples import Examples
from regrasp.check.across_logs.camera_drift import camera_changes
from regrasp.core.labels.kinds import is_failure
from regrasp.core.records import Frame, Label
from regrasp.core.robust import FEWEST_FOR_USUAL
from regrasp.embed.backbone import Backbone
from regrasp.embed.frames import embed_frames
from regrasp.embed.views import view_of
from regrasp.label.labeller.cameras import ExamplesWithCameras
from regrasp.label.labeller.labeller import Labeller
from regrasp.profile.embed import EmbedSettings
from regrasp.storage.home import Home
from regrasp.storage.release import open_release

CAMERAS = {
    "Franka": ("rollout-clips/openvla/*/franka*/*.mp4", 1, 8),
    "RT-1": ("rollout-clips/openvla/*/rt1*/*.mp4", 1, 3),
    "FINO": ("rollout-clips/fino/*.mp4", 1, 3),
    "wrist": ("gelsight-slip/*/*/external.mp4", 2, 8),
    "GelSight": ("gelsight-slip/*/*/gelsight.mp4", 2, 8),
}
"""Each camera's clips, every how many are taken, and how many at the end are changed."""
CHANGES = {
    "shifted by a tenth": {"shift": 0.1},
    "turned by 10 degrees": {"degrees": 10},
    "half as bright": {"gain": (0.5, 0.5, 0.5)},
    "warmer light": {"gain": (1.15, 0.95, 0.65)},
}
SIDE, MARGIN, SHARES_OF_A_CLIP, SHUFFLES = 320, 32, (1 / 6, 1 / 2, 5 / 6), 10
PICTURES_TIMED = 16


def speed(arguments):
    from transformers import Dinov2Config, Dinov2Model, ResNetConfig, ResNetModel

    os.environ["OMP_NUM_THREADS"] = "1"
    torch.set_num_threads(1)
    vit = Dinov2Config(hidden_size=384, num_attention_heads=6, image_size=518)
    resnet = ResNetConfig(hidden_sizes=[64, 128, 256, 512], depths=[2] * 4, layer_type="basic")
    pictures = np.random.default_rng(0).integers(0, 256, (PICTURES_TIMED, 224, 224, 3), np.uint8)
    floats = torch.tensor(pictures).permute(0, 3, 1, 2).float().contiguous()
    print("| backbone | ms a frame | transformers |")
    for name, peer in {"dinov2-small": Dinov2Model(vit), "resnet18": ResNetModel(resnet)}.items():
        ours = ms_each(Backbone.load(EmbedSettings(backbone=name)).embed, pictures)
        with torch.inference_mode():
            print(f"| {name} | {ours:.0f} | {ms_each(peer.eval(), floats):.0f} |")


def ms_each(function, pictures):
    function(pictures[:1])
    started = time.process_time()
    function(pictures)
    return 1000 * (time.process_time() - started) / len(pictures)


def three_frames(clip):
    with av.open(clip) as file:
        frames = list(file.decode(video=0))
    chosen = (frames[int(len(frames) * share)] for share in SHARES_OF_A_CLIP)
    pictures = (frame.to_ndarray(format="rgb24") for frame in chosen)
    return [cv2.resize(pixels, (SIDE, SIDE), interpolation=cv2.INTER_AREA) for pixels in pictures]


def filmed(pixels, shift=0, degrees=0, gain=(1, 1, 1)):
    """The middle of a picture, so that a camera that moves sees real surroundings."""
    motion = cv2.getRotationMatrix2D((SIDE / 2, SIDE / 2), degrees, 1)
    motion[0, 2] += shift * (SIDE - 2 * MARGIN)
    moved = cv2.warpAffine(pixels, motion, (SIDE, SIDE), borderMode=cv2.BORDER_REFLECT)
    return (moved[MARGIN:-MARGIN, MARGIN:-MARGIN] * np.array(gain)).clip(0, 255).astype(np.uint8)


def episode_of(backbone, pictures, **change):
    """Its view and its brightness."""
    frames = [Frame(at * 10**9, filmed(pixels, **change)) for at, pixels in enumerate(pictures)]
    view = view_of(embed_frames(frames, backbone, rate_hz=1)).ravel()
    return view, np.mean([frame.data for frame in frames]) / 255


def changes_in(episodes):
    """The places at which a change is reported."""
    ids = list(map(str, range(len(episodes))))
    views, brightness = zip(*episodes, strict=True)
    keys = {"episode_id": ids, "stream": ["camera"] * len(ids)}
    figures = pa.table(keys | {"channel": ["brightness"] * len(ids), "mean": brightness})
    found = camera_changes(pa.table(keys | {"view": list(views)}), figures, ids)
    return [int(change.episode_id) for change in found]


def drift(arguments):
    backbone, plain, changed = Backbone.load(EmbedSettings(backbone=arguments.backbone)), {}, {}
    for camera, (pattern, every, last) in CAMERAS.items():
        paths = sorted((arguments.data / "failures").glob(pattern))[::every]
        clips = list(map(three_frames, paths))
        plain[camera] = [episode_of(backbone, clip) for clip in clips]
        for name, change in CHANGES.items():
            changed[camera, name] = [episode_of(backbone, clip, **change) for clip in clips[-last:]]
    report_drift(plain, changed)


def report_drift(plain, changed):
    """A change is caught if it is reported at an episode that shows it, or the one before."""
    caught, tried, random = Counter(), Counter(), np.random.default_rng(0)
    for camera, episodes in plain.items():
        last = CAMERAS[camera][2]
        before = episodes[: max(FEWEST_FOR_USUAL, len(episodes) - last)]
        cases = [(name, changed[camera, name]) for name in CHANGES]
        cases += [("another scene", plain[other][:last]) for other in plain if other != camera]
        for name, after in cases:
            tried[name] += 1
            caught[name] += any(place >= len(before) - 1 for place in changes_in(before + after))
        orders = {"nothing, in order and in reverse": [episodes, episodes[::-1]]}
        shuffled = (random.permutation(len(episodes)) for _ in range(SHUFFLES))
        orders["nothing, shuffled"] = [[episodes[at] for at in order] for order in shuffled]
        for name, runs in orders.items():
            tried[name] += len(runs)
            caught[name] += sum(bool(changes_in(run)) for run in runs)
    print("| what changed | reported |")
    for name, count in tried.items():
        print(f"| {name} | {caught[name]} of {count} |")


def labeller(arguments):
    release = open_release(Home.at(arguments.home), arguments.pin)
    stored = Examples.of(release, ["train", "validation", "test"])
    right = Counter()
    for group in sorted({episode.group for episode in stored.episodes}):
        known, unknown = (
            replace(stored, episodes=[e for e in stored.episodes if (e.group == group) == is_held])
            for is_held in (False, True)
        )
        encoders = {"signals alone": None, "with embeddings": ExamplesWithCameras.of(known).encoder}
        for name, encoder in encoders.items():
            fitted = Labeller.fit(list(map(with_outcome, ExamplesWithCameras(known, encoder))))
            for example in map(with_outcome, ExamplesWithCameras(unknown, encoder)):
                said = fitted.label(example.signals, "")
                right[name] += outcome_in(said) == outcome_in(example.labels)
    print("| the labeller sees | outcomes right |")
    for name, count in right.items():
        print(f"| {name} | {count} of {len(stored)} |")


def with_outcome(example):
    """People's word on whether the attempt failed, as its only label."""
    has_failed = any(is_failure(label) and label.source == "import" for label in example.labels)
    outcome = Label("outcome", "failure" if has_failed else "success", *example.episode.span_ns)
    return replace(example, labels=(outcome,))


def outcome_in(labels):
    return next(label.value for label in labels if label.kind == "outcome")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)
    commands.add_parser("speed").set_defaults(run=speed)
    of_drift, of_labeller = commands.add_parser("drift"), commands.add_parser("labeller")
    of_drift.add_argument("data", type=Path)
    of_drift.add_argument("--backbone", default="dinov2-small")
    of_drift.set_defaults(run=drift)
    of_labeller.add_argument("home", type=Path)
    of_labeller.add_argument("pin")
    of_labeller.set_defaults(run=labeller)
    arguments = parser.parse_args()
    arguments.run(arguments)


if __name__ == "__main__":
    main()

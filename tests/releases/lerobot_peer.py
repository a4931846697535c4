"""LeRobot's own recorder, loader and tools. This runs in LeRobot's environment, and not in ours.

Each argument is `COMMAND=FOLDER`. `record` writes a dataset. `load` saves what the loader gives of
one, beside it as `.json` and `.npz`. `edit` loads it too, and also what LeRobot's tools make of it.
"""

import json
import sys
from pathlib import Path

import numpy as np
from lerobot.configs.video import RGBEncoderConfig
from lerobot.datasets import LeRobotDataset, delete_episodes, merge_datasets, split_dataset
from torch.utils.data import DataLoader

FPS, EPISODES, HEIGHT, WIDTH = 10, 4, 64, 96
SIDES = ["height", "width", "channels"]
JOINTS = ["wrist", "elbow", "joint10", "joint9"]
DEPTH = {"shape": (HEIGHT, WIDTH, 1), "names": SIDES}
FEATURES = {
    "action": {"dtype": "float32", "shape": (4,), "names": {"motors": JOINTS}},
    "observation.state": {"dtype": "float32", "shape": (4,), "names": JOINTS},
    "observation.ticks": {"dtype": "int32", "shape": (2,), "names": None},
    "is_closed": {"dtype": "bool", "shape": (1,), "names": None},
    "mode": {"dtype": "string", "shape": (1,), "names": None},
    "observation.images.top": {"dtype": "video", "shape": (HEIGHT, WIDTH, 3), "names": SIDES},
    "observation.images.side": {"dtype": "image", "shape": (3, HEIGHT, WIDTH), "names": None},
    "observation.images.depth": {"dtype": "video", **DEPTH, "info": {"is_depth_map": True}},
    "observation.images.raw_depth": {"dtype": "image", **DEPTH, "info": {"is_depth_map": True}},
}
TASKS = ["Pick up the Coke can", "Put the teddy bear in the box"]


def record(folder):
    random, number = np.random.default_rng(0), 0
    encoder = RGBEncoderConfig(vcodec="h264", crf=10)
    data = LeRobotDataset.create(
        "local/source", FPS, FEATURES, folder, robot_type="koch_follower", rgb_encoder=encoder
    )
    for episode in range(EPISODES):
        for step in range(20 + episode):
            number += 1
            picture = np.full((HEIGHT, WIDTH, 3), (200, 40 + 30 * episode, 90), np.uint8)
            picture[:, : number % WIDTH] = 20
            depth = (500 + 7 * number + np.indices((HEIGHT, WIDTH, 1))[1]).astype(np.uint16)
            frame = {
                "action": random.uniform(0, 1 + episode / 4, 4).astype(np.float32),
                "observation.state": random.uniform(0, 1 + episode / 4, 4).astype(np.float32),
                "observation.ticks": random.integers(-(2**30), 2**30, 2, np.int32),
                "is_closed": np.array([step % 3 == 0]),
                "mode": "holding" if step > 5 else "reaching",
                "observation.images.top": picture,
                "observation.images.side": picture[:, ::-1].copy(),
                "observation.images.depth": depth,
                "observation.images.raw_depth": depth,
                "task": TASKS[step > 9],
            }
            data.add_frame(frame)
        data.save_episode(parallel_encoding=False)
    data.finalize()


def record_arrays(folder):
    """They are apart, since LeRobot's tools fail on an array of two sides, also on their own."""
    random = np.random.default_rng(0)
    features = {
        "action": FEATURES["action"],
        "observation.pads": {"dtype": "float64", "shape": (2, 3), "names": None},
        "observation.grid": {"dtype": "int16", "shape": (2, 1, 2), "names": None},
    }
    data = LeRobotDataset.create("local/arrays", FPS, features, folder)
    for _ in range(20):
        frame = {name: 2 * random.random(own["shape"]) for name, own in features.items()}
        frame = {name: values.astype(features[name]["dtype"]) for name, values in frame.items()}
        data.add_frame(frame | {"task": TASKS[0]})
    data.save_episode()
    data.finalize()


def load(folder):
    data = LeRobotDataset("local/export", folder)
    ahead = LeRobotDataset("local/export", folder, delta_timestamps={"action": [0, 1 / data.fps]})
    [items] = DataLoader(data, len(data))
    np.savez(f"{folder}.npz", **{key: np.asarray(values) for key, values in items.items()})
    seen = {
        "fps": data.fps,
        "robot_type": data.meta.robot_type,
        "features": data.features,
        "stats": data.meta.stats,
        "ahead": ahead[0]["action"].shape,
    }
    Path(f"{folder}.json").write_text(json.dumps(seen, default=lambda array: array.tolist()))
    return data


def edit(folder):
    data, held_out = load(folder), load(folder / "test")
    split_dataset(data, {"first": [0], "second": [1]}, f"{folder}-split")
    delete_episodes(data, [0], f"{folder}-deleted")
    merge_datasets([data, held_out], "local/merged", f"{folder}-merged")
    for edited in ("split/first", "deleted", "merged"):
        load(Path(f"{folder}-{edited}"))


if __name__ == "__main__":
    commands = {"record": record, "record_arrays": record_arrays, "load": load, "edit": edit}
    for command, folder in (argument.split("=", 1) for argument in sys.argv[1:]):
        commands[command](Path(folder))

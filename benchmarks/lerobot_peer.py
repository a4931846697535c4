"""LeRobot's side of benchmarks.frames, which starts it with LeRobot's own Python.

It converts a folder to version 3.0 if it must, then times each case that it is sent as a line.
"""

import json
import sys
from contextlib import redirect_stdout
from pathlib import Path

from lerobot.datasets.lerobot_dataset import LeRobotDataset
from lerobot.datasets.video_utils import _default_decoder_cache
from lerobot.scripts.convert_dataset_v21_to_v30 import convert_dataset

from benchmarks.loader_timing import ACTIONS, Case, frames_per_cpu_second

NAME = "local/benchmark"


def rate(root: Path, backend: str, case: Case) -> float:
    info = json.loads((root / "meta/info.json").read_text())
    fps, features = info["fps"], info["features"]
    cameras = [key for key, feature in features.items() if feature["dtype"] in ("video", "image")]
    times = {"action": [step / fps for step in range(ACTIONS)]}
    if case.steps_back != [0]:
        times |= {camera: [-step / fps for step in case.steps_back] for camera in cameras}
    # A decoder that an earlier case left open would fail in a forked worker.
    _default_decoder_cache.clear()
    dataset = LeRobotDataset(
        NAME, root, delta_timestamps=times, video_backend=backend, return_uint8=True
    )
    return frames_per_cpu_second(dataset, case, lambda batch: [batch[key] for key in cameras])


def main() -> None:
    root, backend, answers = Path(sys.argv[1]), sys.argv[2], sys.stdout
    with redirect_stdout(sys.stderr):
        if json.loads((root / "meta/info.json").read_text())["codebase_version"] != "v3.0":
            convert_dataset(NAME, root=root, push_to_hub=False)
        for line in sys.stdin:
            print(rate(root, backend, Case(**json.loads(line))), file=answers, flush=True)


if __name__ == "__main__":
    main()

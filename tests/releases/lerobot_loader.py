"""Print as JSON what LeRobot's own loader makes of a folder. It runs in LeRobot's environment."""

import json
import sys

from lerobot.datasets.lerobot_dataset import LeRobotDataset
from torch.utils.data import DataLoader

FRAME = 37

data = LeRobotDataset("local/export", root=sys.argv[1], video_backend="pyav")
ahead = {"observation.state": [0, 1 / data.fps]}
chunks = LeRobotDataset("local/export", sys.argv[1], delta_timestamps=ahead, video_backend="pyav")
last = data[data.meta.episodes[-1]["dataset_from_index"] + FRAME]
seen = {
    "episodes": data.num_episodes,
    "frames": len(data),
    "mean": data.meta.stats["observation.state"]["mean"].tolist(),
    "batch": list(next(iter(DataLoader(chunks, 4)))["observation.state"].shape),
    "item": {key: each if isinstance(each, str) else each.tolist() for key, each in last.items()},
}
print(json.dumps(seen))

"""A simulated attempt as a log, beside what the simulator knew at each of its ticks."""

import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import mujoco
import numpy as np

from regrasp.core.records import STAMP, Frame, Label, Log
from regrasp.ingest.reader import read
from regrasp.profile.schema import Profile
from regrasp_sim.policy import ReferencePolicy
from regrasp_sim.runner import RolloutRunner
from regrasp_sim.scenarios import load_scenario
from regrasp_sim.seeding import Case
from regrasp_spatial.labelling import label_space
from regrasp_spatial.objects import Mesh
from regrasp_spatial.results import SpatialResults
from regrasp_spatial.scene import Scene

KEPT = ("xpos", "xmat", "site_xpos", "site_xmat", "subtree_com", "qpos", "geom_xpos")


@dataclass(frozen=True)
class Witnessed:
    log: Log
    labels: Sequence[Label]
    model: mujoco.MjModel
    tags: Mapping[str, float]
    time_ns: np.ndarray
    truth: Mapping[str, np.ndarray]
    touching: list[set[int]]
    """At each tick, the geoms in contact."""
    frames: Mapping[str, list[Frame]]

    def said(self, kind: str) -> str | None:
        return next((each.value for each in self.labels if each.kind == kind), None)

    def at(self, time_ns: int, field: str, number: int) -> np.ndarray:
        """Between ticks, by a straight line."""
        tick = np.interp(
            time_ns - self.time_ns[0], self.time_ns - self.time_ns[0], np.arange(len(self.time_ns))
        )
        values = self.truth[field][int(tick) : int(tick) + 2, number]
        return values[0] + tick % 1 * (values[-1] - values[0])

    def place(self, time_ns: int, link: str) -> np.ndarray:
        if (site := mujoco.mj_name2id(self.model, mujoco.mjtObj.mjOBJ_SITE, link)) >= 0:
            return self.at(time_ns, "site_xpos", site)
        return self.at(time_ns, "xpos", self.model.body(link).id)

    def taken_ns(self, log_time_ns: int, stream: str = "/camera/image_raw") -> int:
        return int(
            self.log.times(stream, STAMP)[np.abs(self.log.times(stream) - log_time_ns).argmin()]
        )

    def pixels(self, time_ns: int, points: np.ndarray) -> np.ndarray:
        """By the simulated camera's own pose and focal length."""
        site, info = self.model.site("camera").id, self.log.streams["/camera/camera_info"]
        turn = self.at(time_ns, "site_xmat", site).reshape(3, 3)
        local = (points - self.at(time_ns, "site_xpos", site)) @ turn
        centre = np.array([info["k.2"][0].as_py(), info["k.5"][0].as_py()])
        return info["k.0"][0].as_py() * local[..., :2] / local[..., 2:] + centre

    def label(
        self, profile: dict, labels: Sequence[Label] = (), meshes: Mapping[str, Mesh] | None = None
    ) -> SpatialResults:
        parsed = Profile.model_validate({"align": {"rate_hz": 50}} | profile)
        stamps = {name: self.log.times(name, STAMP) for name in self.log.streams}
        scene = Scene(self.log, parsed.spatial, times=stamps)
        return label_space(scene, parsed, self.read, labels, meshes or {})

    def read(self, stream: str) -> Iterator[Frame]:
        return iter(self.frames[stream])


def witness(case: Case, low_m: float | None = None) -> Witnessed:
    """Under the expert. `low_m` gives the aisle's low obstacle another height."""
    scenario = load_scenario(case.scenario)
    expert = ReferencePolicy(scenario.reaction_s, remedies=scenario.remedies, repeats=False)
    attempt = RolloutRunner(case, expert, record=True)
    if low_m:
        low = attempt.world.model.geom("low")
        low.pos[2] = low.size[2] = low_m / 2
        mujoco.mj_forward(attempt.world.model, attempt.world.data)
    data, ticks, touching = attempt.world.data, [], []
    while attempt.step():
        ticks.append([getattr(data, name).copy() for name in KEPT])
        touching.append(set(data.contact.geom.ravel().tolist()))
    rollout = attempt.result()
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "log.mcap").write_bytes(rollout.recording.mcap)
        log = read(Path(folder, "log.mcap"))
        frames = {name: list(log.frames(name)) for name in rollout.recording.cameras}
    time_ns = log.times("/joint_states", STAMP)[0] + round(attempt.world.tick_s * 1e9) * np.arange(
        len(ticks)
    )
    truth = dict(zip(KEPT, map(np.array, zip(*ticks, strict=True)), strict=True))
    about = rollout.recording.labels, attempt.world.model, rollout.tags
    return Witnessed(replace(log, frames=None), *about, time_ns, truth, touching, frames)

"""Draws the README's animation: one simulated failure, left alone and answered by a model.

python -m benchmarks.animation MODEL OUT.gif [--cause CAUSE]
"""

import argparse
from itertools import count, zip_longest
from pathlib import Path

import mujoco
import numpy as np
from PIL import Image, ImageDraw

import regrasp
from regrasp.evaluation.closed_loop import RolloutOptions
from regrasp.models.export import export_files
from regrasp_runtime.runtime import Runtime
from regrasp_sim.closed_loop import ModelPolicy
from regrasp_sim.policy import ReferencePolicy
from regrasp_sim.runner import RolloutRunner, rollout
from regrasp_sim.seeding import Case, CasePool

WIDTH, HEIGHT, FOCAL_PX, FRAME_S = 360, 220, 330, 0.1
EYE, AHEAD = np.array([0.03, -0.9, 0.42]), np.array([0, 0.95, -0.31])


def picture(world, title: str, caption: str) -> Image.Image:
    model, pixels = world.model, WIDTH * HEIGHT
    right, down = (
        each.ravel()
        for each in np.meshgrid(np.arange(WIDTH) - WIDTH / 2, np.arange(HEIGHT) - HEIGHT / 2)
    )
    rays = (
        np.outer(right, [1, 0, 0]) + np.outer(down, np.cross(AHEAD, [1, 0, 0])) + FOCAL_PX * AHEAD
    )
    rays /= np.linalg.norm(rays, axis=1, keepdims=True)
    geoms, distances, normals = np.empty(pixels, np.int32), np.empty(pixels), np.zeros(3 * pixels)
    mujoco.mj_multiRay(
        model, world.data, EYE, rays.ravel(), None, True, -1, geoms, distances, normals, pixels, 9
    )
    colours = np.vstack([model.geom_rgba[:, :3], (1, 1, 1)])[geoms]
    shade = 0.65 + 0.4 * (normals.reshape(-1, 3) @ (0.3, -0.45, 0.84)).clip(0) + 0.35 * (geoms < 0)
    image = Image.fromarray(
        (255 * colours * shade[:, None]).clip(0, 255).astype(np.uint8).reshape(HEIGHT, WIDTH, 3)
    )
    ImageDraw.Draw(image).text((8, 6), title, "black", font_size=14)
    ImageDraw.Draw(image).text((8, HEIGHT - 22), caption, "black", font_size=14)
    return image


def film(case: Case, policy, title: str) -> list[Image.Image]:
    attempt, frames = RolloutRunner(case, policy), []
    world = attempt.world
    while attempt.step():
        if world.time_s >= len(frames) * FRAME_S:
            caption = f"recovery: {world.recovering}" if world.recovering else world.phase
            frames.append(picture(world, title, caption))
    return [*frames, *[picture(world, title, "done" if world.finished else "failed")] * 15]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("out", type=Path)
    parser.add_argument("--cause", default="drop")
    arguments = parser.parse_args()
    model, alone = regrasp.model(arguments.model), ReferencePolicy(reaction_s=0)
    cases = (Case("pick", 0, index, CasePool.EVALUATION) for index in count())
    case = next(each for each in cases if rollout(each, alone).cause == arguments.cause)
    policy = ModelPolicy(Runtime(export_files(model)), RolloutOptions(), 1 / model.card.rate_hz)
    films = film(case, alone, "no recovery"), film(case, policy, "with the model")
    frames = []
    for left, right in zip_longest(*films):
        sides = [
            np.asarray(each or whole[-1]) for each, whole in zip((left, right), films, strict=True)
        ]
        frames.append(Image.fromarray(np.hstack(sides)).quantize(48, dither=Image.Dither.NONE))
    frames[0].save(
        arguments.out, save_all=True, append_images=frames[1:], duration=1000 * FRAME_S, loop=0
    )


if __name__ == "__main__":
    main()

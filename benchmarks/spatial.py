"""Labels in space against the simulator's truth.

python -m benchmarks.spatial [--attempts N] [--seed S]

People's boxes are drawn from the truth, as a perfect detector would give them. Glare, glass and
obstacles' heights are planted.
"""

import argparse
import json
import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise, product

import numpy as np
import pyarrow as pa
import trimesh
from scipy.spatial.transform import Rotation

from benchmarks.sim_truth import Witnessed, witness
from regrasp.core.records import Label
from regrasp.label.rules.apply import apply_rules
from regrasp.profile.schema import Profile
from regrasp_sim.seeding import Case
from regrasp_spatial.objects import Mesh

CAMERA = "/camera/image_raw"
CORNERS = np.array([*product((-1, 1), repeat=3)])
STEP_NS = 20_000_000
Figures = Iterator[tuple[str, float]]


def rows(results, table: str) -> list[dict]:
    return results.tables[table].to_pylist() if table in results.tables else []


def place_of(row: dict) -> np.ndarray:
    return np.array([row["x"], row["y"], row["z"]])


def skeleton(seen: Witnessed, results) -> Figures:
    for row in rows(results, "skeleton")[::7]:
        if row["log_time_ns"] < seen.time_ns[-1] - 2 * STEP_NS:
            true = seen.place(row["log_time_ns"], row["link"])
            yield "skeleton, mm", 1e3 * np.linalg.norm(place_of(row) - true)
    for row in (each for each in rows(results, "keypoints") if each["visibility"]):
        taken_ns = seen.taken_ns(row["log_time_ns"])
        true = seen.pixels(taken_ns, seen.place(taken_ns, row["link"]))
        yield "keypoints, px", np.linalg.norm(true - (row["column"], row["row"]))


def overlap(a: np.ndarray, b: np.ndarray) -> float:
    """Intersection over union, of boxes given as their lowest and their highest corner."""
    shared = np.prod((np.minimum(a[1], b[1]) - np.maximum(a[0], b[0])).clip(min=0))
    return shared / (np.prod(a[1] - a[0]) + np.prod(b[1] - b[0]) - shared)


def pick(seen: Witnessed, random: np.random.Generator) -> Figures:
    body, half = seen.model.body("object").id, seen.model.geom("object").size
    mesh = Mesh.parse("box.stl", trimesh.creation.box(2 * half).export(file_type="stl"))
    zone = {"centre": [random.uniform(0.05, 0.2), 0, 0.5], "size": [0.05, 1, 0.3]}
    # Both ends of the object are forbidden, at times as far as its middle.
    reach_m = random.choice([0.3, 1.0]) * half[0]
    ends = {
        end: {"centre": [side * half[0], 0, 0], "size": [2.2 * reach_m, 1, 1]}
        for end, side in (("a", 1), ("b", -1))
    }
    settings = {"zones": {"high": zone}, "objects": {"box": {"mesh": "", "forbidden": ends}}}
    contacts = apply_rules(seen.log, [seen.log.span_ns], Profile(rules={"use": ["contact"]}))
    results = seen.label({"spatial": settings}, contacts, {"box": mesh})
    yield from skeleton(seen, results)
    posed = [row for row in rows(results, "objects") if row["name"] == "box"]
    yield "share of views with a pose", len(posed) / len(seen.frames[CAMERA][::2])
    yield "share of attempts with one track", len({row["track"] for row in posed}) == 1
    symmetries = Rotation.create_group("D2")
    for row in posed:
        taken_ns = seen.taken_ns(row["log_time_ns"])
        true = Rotation.from_matrix(seen.at(taken_ns, "xmat", body).reshape(3, 3))
        found = Rotation.from_quat([row[name] for name in ("qx", "qy", "qz", "qw")])
        yield "pose, mm", 1e3 * np.linalg.norm(place_of(row) - seen.at(taken_ns, "xpos", body))
        yield "pose, degrees", np.degrees((found.inv() * true * symmetries).magnitude().min())
    violations_ns = {each.start_ns for each in results.labels if "forbidden" in each.value}
    for label in (each for each in results.labels if each.kind == "grasp_point"):
        moment_ns = label.start_ns + 5 * STEP_NS
        along = (seen.place(moment_ns, "tool") - seen.at(moment_ns, "xpos", body)) @ seen.at(
            moment_ns, "xmat", body
        )[::3]
        yield "grasp point, mm", 1e3 * abs(abs(float(label.value.split()[1])) - abs(along))
        is_forbidden = abs(along) > half[0] - 1.1 * reach_m
        yield "share of forbidden parts right", is_forbidden == (label.start_ns in violations_ns)
    mast = seen.truth["geom_xpos"][:, seen.model.body("mast").geomadr[0]]
    is_inside = (
        np.abs(mast - zone["centre"]) < np.array(zone["size"]) / 2 + (0.012, 0.012, 0.155)
    ).all(axis=1)
    entries_ns = np.array([0, *(each.start_ns for each in results.labels if each.kind == "zone")])
    for entry_ns in seen.time_ns[1:][is_inside[1:] & ~is_inside[:-1]]:
        yield "share of zone entries within a step", np.abs(entries_ns - entry_ns).min() <= STEP_NS
    yield from keyframes(seen, body, half)


def keyframes(seen: Witnessed, body: int, half: np.ndarray) -> Figures:
    """A box in space at every third image, and the image boxes between; then the reverse."""
    frames, drawn, true_boxes = seen.frames[CAMERA], [], {}
    depths = dict(
        zip(
            (each.log_time_ns for each in frames),
            seen.frames["/camera/depth/image_raw"],
            strict=True,
        )
    )
    for number, frame in enumerate(frames):
        taken_ns = seen.taken_ns(frame.log_time_ns)
        centre, turn = (
            seen.at(taken_ns, "xpos", body),
            seen.at(taken_ns, "xmat", body).reshape(3, 3),
        )
        corners = CORNERS * half @ turn.T + centre
        pixels = seen.pixels(taken_ns, corners) + 0.5
        sides = np.array([pixels.min(axis=0), pixels.max(axis=0)])
        if (sides >= 0).all() and (sides <= depths[frame.log_time_ns].data.shape[::-1]).all():
            true_boxes[frame.log_time_ns] = sides, centre
        if number % 3 == 0:
            box = {
                "name": "drawn",
                "centre": [*centre],
                "size": [*2 * half],
                "yaw": np.arctan2(turn[1, 0], turn[0, 0]),
            }
            drawn.append(Label("box_3d", json.dumps(box), frame.log_time_ns, frame.log_time_ns))
    for time_ns, (sides, _) in true_boxes.items():
        box = {"name": "lifted", "stream": CAMERA, "box": sides.ravel().tolist()}
        drawn.append(Label("box_2d", json.dumps(box), time_ns, time_ns))
    results = seen.label({}, drawn)
    for row in rows(results, "boxes"):
        if row["name"] != "object" and row["log_time_ns"] in true_boxes:
            sides = np.reshape([row[name] for name in ("left", "top", "right", "bottom")], (2, 2))
            name = (
                "IoU of a 3D box in the image"
                if row["name"] == "drawn"
                else "IoU of an image box, lifted and projected"
            )
            yield name, overlap(sides, true_boxes[row["log_time_ns"]][0])


def balance(seen: Witnessed, random: np.random.Generator) -> Figures:
    results = seen.label({"spatial": {"views_hz": 0}})
    yield from ((f"{name}, of a biped", value) for name, value in skeleton(seen, results))
    for row in rows(results, "balance")[:-2:5]:
        true = seen.at(row["log_time_ns"], "subtree_com", seen.model.body("base_link").id)
        yield "centre of mass, mm", 1e3 * np.linalg.norm(place_of(row) - true)
    phases = [each for each in results.labels if each.kind == "gait_phase"]
    foot = seen.model.geom("left_foot").id
    is_down = np.convolve([foot in each for each in seen.touching], np.ones(9) / 9, "same") > 0.5
    for change_ns in seen.time_ns[1:][np.diff(is_down)]:
        yield "foot contact, ms", min(abs(each.start_ns - change_ns) for each in phases) / 1e6
    condition = seen.said("condition")
    found = {each.value for each in results.labels if each.kind == "ground"}
    yield (
        "share of grounds right",
        found == ({condition.removesuffix("_ground")} if "ground" in condition else set()),
    )
    for label in (
        each for each in results.labels if each.kind == "slope_deg" and "slope_deg" in seen.tags
    ):
        yield "slope, degrees", abs(float(label.value) - seen.tags["slope_deg"])


def navigate(seen: Witnessed, random: np.random.Generator) -> Figures:
    person, boxes = seen.model.body("person").id, []
    for frame in seen.frames[CAMERA]:
        taken_ns = seen.taken_ns(frame.log_time_ns)
        centre = seen.at(taken_ns, "xpos", person)
        pixels = seen.pixels(taken_ns, centre + CORNERS * (0.16, 0.16, 0.84)) + 0.5
        if (
            centre[0] > seen.place(taken_ns, "camera")[0] + 0.4
            and 0 < pixels[:, 0].min() < pixels[:, 0].max() < 64
        ):
            sides = [*pixels.min(axis=0), *pixels.max(axis=0)]
            value = json.dumps({"stream": CAMERA, "track": 1, "part": "person", "box": sides})
            boxes.append(Label("person", value, frame.log_time_ns, frame.log_time_ns))
    results = seen.label({"spatial": {"views_hz": 10}}, boxes)
    people = rows(results, "people")
    for before, row in pairwise(people):
        now, then = (
            seen.at(seen.taken_ns(row["log_time_ns"]) + s * 10**9, "xpos", person)[:2]
            for s in (0, 1)
        )
        velocity = (
            (place_of(row) - place_of(before))[:2]
            / (row["log_time_ns"] - before["log_time_ns"])
            * 1e9
        )
        yield "person, cm", 100 * np.linalg.norm(place_of(row)[:2] - now)
        yield "person in 1 s, cm", 100 * np.linalg.norm((row["ahead_x"], row["ahead_y"]) - then)
        yield (
            "person in 1 s at constant velocity, cm",
            100 * np.linalg.norm(place_of(row)[:2] + velocity - then),
        )
    kinds = defaultdict(list)
    for label in results.labels:
        kinds[label.kind].append(label.value)
    has_low = seen.said("condition") == "low_obstacle"
    yield (
        f"share of {'low obstacles found' if has_low else 'clear aisles with one'}",
        bool(kinds["low_obstacle_m"]),
    )
    if has_low:
        true_m = seen.model.geom("low").pos[2] + seen.model.geom("low").size[2]
        yield from (
            ("obstacle's height, cm", 100 * abs(float(each) - true_m))
            for each in kinds["low_obstacle_m"][:1]
        )
    yield (
        "share of clean logs with glare or glass",
        bool(kinds["overexposed"] or kinds["suspected_glass"]),
    )
    yield from illusions(seen, random)


def illusions(seen: Witnessed, random: np.random.Generator) -> Figures:
    """A second of twice the light or more, and a pane that only the laser sees."""
    first, frames = random.integers(10), list(seen.frames[CAMERA])
    for number in range(first, first + 10):
        brighter = (frames[number].data * random.uniform(2.5, 4)).clip(max=255).astype(np.uint8)
        frames[number] = replace(frames[number], data=brighter)
    scan = seen.log.streams["/scan"]
    for beam in range(14, 18):
        ranges = np.minimum(scan[f"ranges.{beam}"].to_numpy(), random.uniform(1.0, 1.2))
        scan = scan.set_column(
            scan.column_names.index(f"ranges.{beam}"), f"ranges.{beam}", pa.array(ranges)
        )
    log = replace(seen.log, streams={**seen.log.streams, "/scan": scan})
    kinds = {
        each.kind
        for each in replace(seen, log=log, frames={**seen.frames, CAMERA: frames}).label({}).labels
    }
    yield "share of glare found", "overexposed" in kinds
    yield "share of glass found", "suspected_glass" in kinds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--attempts", type=int, default=24)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    random, figures = np.random.default_rng(arguments.seed), defaultdict(list)
    for score, number in product((pick, balance, navigate), range(arguments.attempts)):
        low_m = random.uniform(0.02, 0.08) if score is navigate else None
        seen = witness(Case(score.__name__, arguments.seed, number), low_m)
        for name, value in score(seen, random):
            figures[name].append(float(value))
        started = time.process_time()
        seen.label({})
        figures[f"CPU s for each log of {score.__name__}"].append(time.process_time() - started)
    print("| figure | cases | mean | median | 95th percentile |")
    for name, values in figures.items():
        spread = (
            ""
            if "share" in name
            else " | ".join(f"{x:.3g}" for x in np.percentile(values, [50, 95]))
        )
        print(f"| {name} | {len(values)} | {np.mean(values):.3g} | {spread} |")


if __name__ == "__main__":
    main()

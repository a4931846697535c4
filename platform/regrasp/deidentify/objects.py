"""Finds people, screens and vehicles with DETR, on a GPU where PyTorch offers one."""

import math
import re
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import load_file
from transformers import DetrConfig, DetrForObjectDetection, ResNetConfig
from transformers.utils import logging

from regrasp.core.arrays import ByteArray
from regrasp.deidentify.pictures import Detection, Kind, PixelBox, zoomed
from regrasp.deidentify.weights import DETR, DetectorError

COCO_CLASSES = 91
COCO_IDS: dict[Kind, list[int]] = {
    "person": [1],
    "screen": [72, 73, 75, 77],  # television, laptop, remote control or a phone like one, phone
    "vehicle": [3, 4, 6, 8],  # car, motorcycle, bus, lorry
}
IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)
UPRIGHT_SIDE = 640
SIDEWAYS_SIDE = 384
MOST_ZOOM = 2
UPRIGHT_SCORES: dict[Kind, float] = {"person": 0.7, "screen": 0.1, "vehicle": 0.5}
SIDEWAYS_SCORE = 0.8
LEAST_SCREEN_SCORE, SCREEN_SCORE_PER_SHARE = 0.02, 8
"""A small screen, such as a phone in a hand, scores low and costs few pixels. So the score that it
needs falls with its share of the picture."""
MARGIN_SHARE = 0.05
SCREEN_MARGIN_SHARE = 0.01
"""Of the picture's side. A box errs by some pixels whatever its size, baring a small screen."""
BATCH_COUNTERS = "num_batches_tracked"

# The checkpoint names its backbone as timm does, and timm would bring in torchvision.
BACKBONE_NAMES = {
    r"model\.conv1\.": "model.embedder.embedder.convolution.",
    r"model\.bn1\.": "model.embedder.embedder.normalization.",
    r"downsample\.0": "shortcut.convolution",
    r"downsample\.1": "shortcut.normalization",
    **{rf"layer{n + 1}\.": f"encoder.stages.{n}.layers." for n in range(4)},
    **{rf"conv{n + 1}\.": f"layer.{n}.convolution." for n in range(3)},
    **{rf"bn{n + 1}\.": f"layer.{n}.normalization." for n in range(3)},
}


def find_objects(model: Any, picture: ByteArray, is_upright: bool) -> list[Detection]:
    """A picture that is probably not upright gets a coarse, wary search."""
    height, width = picture.shape[:2]
    area = height * width
    side = UPRIGHT_SIDE if is_upright else SIDEWAYS_SIDE
    resized = zoomed(picture, min(MOST_ZOOM, side / math.sqrt(area)))
    levels = ((resized / 255 - IMAGENET_MEAN) / IMAGENET_STD).astype(np.float32, order="C")
    batch = torch.from_numpy(levels)[None].permute(0, 3, 1, 2).to(model.device)
    with torch.inference_mode():
        output = model(pixel_values=batch)
    chances = output.logits[0].softmax(-1).cpu().numpy()
    boxes = [PixelBox.around(*box).scaled(width, height) for box in output.pred_boxes[0].tolist()]
    found = []
    for box, chance in zip(boxes, chances, strict=True):
        for kind, ids in COCO_IDS.items():
            score = float(chance[ids].sum())
            if score >= (_least_score(kind, box.area / area) if is_upright else SIDEWAYS_SCORE):
                margin_px = SCREEN_MARGIN_SHARE * math.sqrt(area) if kind == "screen" else 0
                found.append(Detection(kind, box.grown(MARGIN_SHARE, margin_px), score))
    return found


def _least_score(kind: Kind, share: float) -> float:
    if kind != "screen":
        return UPRIGHT_SCORES[kind]
    return float(np.clip(SCREEN_SCORE_PER_SHARE * share, LEAST_SCREEN_SCORE, UPRIGHT_SCORES[kind]))


@cache
def load_detr(path: Path) -> Any:
    """The model with the weights in this file."""
    stored = load_file(path)
    weights = {_renamed(name): stored[name] for name in stored if not name.endswith(BATCH_COUNTERS)}
    backbone = ResNetConfig(out_features=["stage4"])
    config = DetrConfig(backbone_config=backbone, num_labels=COCO_CLASSES)
    logging.disable_progress_bar()
    model, report = DetrForObjectDetection.from_pretrained(
        None, config=config, state_dict=weights, output_loading_info=True
    )
    if report["missing_keys"]:
        raise DetectorError(
            f"This version of transformers cannot load {DETR}. "
            'Install the one that "regrasp[strict]" asks for.'
        )
    return model.to("cuda" if torch.cuda.is_available() else "cpu").eval()


def _renamed(name: str) -> str:
    for pattern, replacement in BACKBONE_NAMES.items():
        name = re.sub(pattern, replacement, name)
    return name

"""A pretrained network that turns pictures into a vector each, and one for each of 16 regions."""

import hashlib
import io
import os
import warnings
from contextlib import suppress
from functools import cached_property, lru_cache

import numpy as np
import onnxruntime
import torch
from safetensors import SafetensorError
from safetensors.torch import load
from torch import Tensor, nn

from regrasp.core.arrays import ByteArray, Float32Array
from regrasp.embed.networks import NETWORKS, Network
from regrasp.embed.weights import PUBLISHED, Weights, WeightsError, load_weights, weights_named
from regrasp.profile.embed import EmbedSettings
from regrasp_runtime.embedding import COLOURS, INPUT_SIDE, WHITE
from regrasp_runtime.image_figures import SIDE

REGION_DEPTH = 64
PROJECTION_SEED = b"regrasp regions 1"
IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
CPU = "cpu"
BATCH = 32
"""It is small, since several workers share a GPU's memory."""
OPSET = 18


class Backbone:
    """It runs on CUDA or MPS where PyTorch has one with room to spare.

    On a CPU it runs the graph that a robot gets, since ONNX Runtime is up to twice as fast there.
    """

    def __init__(self, weights: Weights) -> None:
        self.name, self.sha256 = weights.backbone, weights.sha256
        self._embedder = _Embedder(_network_with(weights)).eval().requires_grad_(False)
        accelerator = torch.accelerator.current_accelerator(check_available=True)
        self._device = accelerator.type if accelerator else CPU

    @staticmethod
    def load(settings: EmbedSettings) -> "Backbone":
        """Raises `WeightsError` if the weights cannot be had."""
        return backbone_with(load_weights(settings))

    def embed(self, pictures: ByteArray) -> tuple[Float32Array, Float32Array]:
        """Of n x 224 x 224 x RGB: vectors as n x width, and regions as n x 4 x 4 x depth."""
        if self._device != CPU:
            with suppress(torch.OutOfMemoryError, torch.AcceleratorError):
                return self.embed_in_batches(pictures, self._device)
            self._device = CPU
        outputs = (self._session.run(None, {"picture": picture}) for picture in pictures)
        vectors, regions = map(np.stack, zip(*outputs, strict=True))
        return vectors, regions

    def onnx(self) -> bytes:
        """`embed` for one picture, without the axis n: from `picture` to `vector` and `regions`."""
        file = io.BytesIO()
        with warnings.catch_warnings(action="ignore"):
            torch.onnx.export(
                _OnePicture(self._embedder.to(CPU)).eval(),
                (torch.zeros(INPUT_SIDE, INPUT_SIDE, COLOURS, dtype=torch.uint8),),
                file,  # type: ignore[arg-type]
                input_names=["picture"],
                output_names=["vector", "regions"],
                opset_version=OPSET,
                dynamo=False,
            )
        return file.getvalue()

    @cached_property
    def _session(self) -> onnxruntime.InferenceSession:
        options = onnxruntime.SessionOptions()
        # In a worker this is its share of the cores. ONNX Runtime takes 0 to mean all of them.
        options.intra_op_num_threads = int(os.environ.get("OMP_NUM_THREADS") or 0)
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        return onnxruntime.InferenceSession(self.onnx(), options, ["CPUExecutionProvider"])

    def embed_in_batches(
        self, pictures: ByteArray, device: str
    ) -> tuple[Float32Array, Float32Array]:
        """`embed` in PyTorch, on one of its devices."""
        embedder = self._embedder.to(device)
        with torch.inference_mode():
            batches = torch.split(torch.tensor(pictures), BATCH)
            outputs = [embedder(part.to(device)) for part in batches]
        vectors, regions = (torch.cat(parts).cpu().numpy() for parts in zip(*outputs, strict=True))
        return vectors, regions


@lru_cache(maxsize=1)
def backbone_with(weights: Weights) -> Backbone:
    """A process keeps the last one, so a worker builds it once for all of its logs."""
    return Backbone(weights)


@lru_cache(maxsize=1)
def backbone_named(name: str, sha256: str, folder: str | None = None) -> Backbone:
    """The one that some embeddings or a model name. `folder` is `weights` under [embed]."""
    return backbone_with(weights_named(name, sha256, folder))


class _Embedder(nn.Module):
    """Normalises pictures, and makes the network's regions shallow."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network
        self.mean = nn.Buffer(torch.tensor(IMAGENET_MEAN) * WHITE)
        self.std = nn.Buffer(torch.tensor(IMAGENET_STD) * WHITE)
        self.projection = nn.Buffer(torch.tensor(projection(network.region_width)))

    def forward(self, pictures: Tensor) -> tuple[Tensor, Tensor]:
        normalised = (pictures.float() - self.mean) / self.std
        vectors, regions = self.network(normalised.permute(0, 3, 1, 2))
        return vectors, (regions @ self.projection).reshape(-1, SIDE, SIDE, REGION_DEPTH)


class _OnePicture(nn.Module):
    def __init__(self, embedder: _Embedder) -> None:
        super().__init__()
        self.embedder = embedder

    def forward(self, picture: Tensor) -> tuple[Tensor, Tensor]:
        vectors, regions = self.embedder(picture[None])
        return vectors[0], regions[0]


def projection(width: int) -> Float32Array:
    """Random signs, which keep distances about as they were (Achlioptas, 2003).

    They are the bits of a hash, since a library's generator may change with its version.
    """
    digest = hashlib.shake_256(PROJECTION_SEED).digest(width * REGION_DEPTH)
    is_odd = np.frombuffer(digest, np.uint8).reshape(width, REGION_DEPTH) % 2
    return np.asarray(np.where(is_odd, 1, -1) / np.sqrt(REGION_DEPTH), np.float32)


def _network_with(weights: Weights) -> Network:
    """A file that was fine-tuned may hold the network under a prefix, and a head beside it."""
    with torch.random.fork_rng(devices=[]):
        network = NETWORKS[weights.backbone]()
    wanted = network.state_dict()
    try:
        stored = load(weights.content)
    except SafetensorError as error:
        raise _misfit(weights, f"they are no whole safetensors file ({error})") from error
    first = next(iter(wanted))
    prefixes = (name.removesuffix(first) for name in stored if name.endswith(first))
    prefix = min(prefixes, key=len, default="")
    parts = tuple(f"{prefix}{name}." for name, _ in network.named_children())
    own = {name.removeprefix(prefix): stored[name] for name in stored if name.startswith(parts)}
    own = {name: values for name, values in own.items() if name not in network.unused}
    for name in {**wanted, **own}:
        if name not in own or name not in wanted or own[name].shape != wanted[name].shape:
            raise _misfit(weights, f"their {name} is missing, surplus or of another shape")
        if not own[name].isfinite().all():
            raise _misfit(weights, f"their {name} is not finite")
    network.load_state_dict(own)
    network.after_loading()
    return network


def _misfit(weights: Weights, reason: str) -> WeightsError:
    return WeightsError(
        f"The `weights` in the profile's [embed] do not fit the backbone {weights.backbone}: "
        f"{reason}. Name their own `backbone` there, or use weights that are laid out as those of "
        f"{PUBLISHED[weights.backbone].repository}."
    )

"""The networks, and the weights that fit them."""

import hashlib
import re

import numpy as np
import pytest
import torch
from safetensors.torch import load, save

from regrasp.embed.backbone import Backbone, backbone_named, projection
from regrasp.embed.weights import Weights, WeightsError, load_weights
from regrasp.profile.embed import EmbedSettings
from tests.embed.scenes import picture

pytestmark = pytest.mark.slow

PICTURES = np.stack([picture(seed, 224, 224) for seed in range(2)])
MEAN, STD = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])
NORMALISED = torch.tensor((PICTURES.astype(np.float32) / 255 - MEAN) / STD).permute(0, 3, 1, 2)


@pytest.fixture
def settings(weights):
    return EmbedSettings(backbone="resnet18", weights=str(weights))


def test_the_onnx_graph_gives_what_the_batches_of_a_gpu_do(settings):
    backbone = Backbone.load(settings)
    vectors, regions = backbone.embed_in_batches(PICTURES, "cpu")
    (_, vector), (_, of_one) = backbone.embed(PICTURES)
    assert vector == pytest.approx(vectors[1], abs=1e-4)
    assert of_one == pytest.approx(regions[1], abs=1e-4)


def test_a_change_in_one_corner_moves_that_region_most(settings):
    changed = PICTURES[0].copy()
    changed[:56, -56:] = 0
    _, (before, after) = Backbone.load(settings).embed(np.stack([PICTURES[0], changed]))
    moved = np.linalg.norm(after - before, axis=-1)
    assert np.unravel_index(moved.argmax(), moved.shape) == (0, 3)


def test_the_projection_never_changes_as_stored_models_depend_on_it():
    signs = np.packbits(projection(384) > 0)
    assert hashlib.sha256(signs).hexdigest()[:16] == "53a99b7e7f001cf4"


def test_fine_tuned_weights_load_from_under_a_prefix_and_beside_a_head(settings):
    state = load(load_weights(settings).content)
    tuned = {f"module.trunk.{name}": values for name, values in state.items()}
    backbone = Backbone(Weights("resnet18", "", save(tuned | {"head.weight": torch.zeros(2)})))
    expected, _ = Backbone.load(settings).embed_in_batches(PICTURES[:1], "cpu")
    assert np.array_equal(backbone.embed_in_batches(PICTURES[:1], "cpu")[0], expected)


def test_weights_of_a_deeper_network_or_a_cut_file_are_refused(settings):
    content = load_weights(settings).content
    deeper = load(content) | {"layer1.2.conv1.weight": torch.zeros(1)}
    with pytest.raises(WeightsError, match=r"layer1\.2\.conv1\.weight is missing, surplus"):
        Backbone(Weights("resnet18", "", save(deeper)))
    with pytest.raises(WeightsError, match="no whole safetensors file"):
        Backbone(Weights("resnet18", "", content[:1000]))


def test_a_backbone_is_found_by_its_hash_and_by_no_other(weights, other_weights):
    sha256 = hashlib.sha256((weights / "model.safetensors").read_bytes()).hexdigest()
    assert backbone_named("resnet18", sha256, str(weights)).sha256 == sha256
    with pytest.raises(WeightsError, match=f"{sha256}.*is missing or has others"):
        backbone_named("resnet18", sha256, str(other_weights))


def published(name):
    try:
        return load_weights(EmbedSettings(backbone=name))
    except WeightsError as error:
        pytest.skip(str(error))


def test_dinov2_gives_what_transformers_does():
    from transformers import Dinov2Config, Dinov2Model

    weights = published("dinov2-small")
    config = Dinov2Config(hidden_size=384, num_attention_heads=6, image_size=518)
    peer = Dinov2Model.from_pretrained(None, config=config, state_dict=load(weights.content))
    with torch.no_grad():
        tokens = peer.eval()(NORMALISED).last_hidden_state.numpy()
    vectors, regions = Backbone(weights).embed(PICTURES)
    pooled = tokens[:, 1:].reshape(2, 4, 4, 4, 4, 384).mean(axis=(2, 4))
    assert vectors == pytest.approx(tokens[:, 0], abs=1e-3)
    assert regions == pytest.approx(pooled @ projection(384), abs=1e-3)


def test_resnet_gives_what_transformers_does():
    from transformers import ResNetConfig, ResNetModel

    def renamed(name):
        name = re.sub(r"^conv1|^bn1", r"embedder.embedder.\g<0>", name)
        name = re.sub(r"^layer(\d)", lambda at: f"encoder.stages.{int(at[1]) - 1}.layers", name)
        name = re.sub(r"(?<=\d\.)(conv|bn)(\d)", lambda at: f"layer.{int(at[2]) - 1}.{at[0]}", name)
        name = name.replace("downsample.0", "shortcut.conv1").replace(
            "downsample.1", "shortcut.bn1"
        )
        return re.sub(r"bn\d", "normalization", re.sub(r"conv\d", "convolution", name))

    weights = published("resnet18")
    sizes = {"hidden_sizes": [64, 128, 256, 512], "depths": [2] * 4, "layer_type": "basic"}
    peer, state = ResNetModel(ResNetConfig(**sizes)).eval(), load(weights.content)
    peer.load_state_dict({renamed(name): state[name] for name in state if "fc." not in name})
    with torch.no_grad():
        expected = peer(NORMALISED).pooler_output.flatten(1).numpy()
    assert Backbone(weights).embed(PICTURES)[0] == pytest.approx(expected, abs=1e-3)

"""A backbone's weights, from the user's folder or the model hub. PyTorch is not imported here."""

import hashlib
import warnings
from dataclasses import dataclass, field
from pathlib import Path

from regrasp.core.errors import RegraspError
from regrasp.profile.embed import NO_BACKBONE, EmbedSettings
from regrasp.storage.stored import file_sha256

WEIGHTS_FILE = "model.safetensors"
HUB_TIMEOUT_S = 5
IN_A_RUN = (
    "Or fetch {address} elsewhere, and name its folder as `weights` in the profile's [embed]. Or "
    'set backbone = "none" there.'
)
IN_A_MODEL = "Or copy {cache} from a machine that has used them."
"""The ways to do without a download. A model keeps the profile that it was trained with."""


class WeightsError(RegraspError):
    """A backbone's weights cannot be had, or do not fit it."""


@dataclass(frozen=True)
class Published:
    """The pretrained weights of a backbone on the Hugging Face hub."""

    repository: str
    revision: str
    sha256: str
    megabytes: int
    licence: str


PUBLISHED = {
    "dinov2-small": Published(
        "facebook/dinov2-small",
        "ed25f3a31f01632728cabb09d1542f84ab7b0056",
        "ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1",
        megabytes=88,
        licence="Apache-2.0",
    ),
    "resnet18": Published(
        "timm/resnet18.a1_in1k",
        "491b427b45c94c7fb0e78b5474cc919aff584bbf",
        "80c49dee3da4822c009c5a7fe591e9223c5a2cfcf95a4067ca4dfb5a7b89c612",
        megabytes=47,
        licence="Apache-2.0",
    ),
}


@dataclass(frozen=True)
class Weights:
    """The content of a weights file. It travels to workers, which may be on other machines."""

    backbone: str
    sha256: str
    content: bytes = field(repr=False, compare=False)


def weights_sha256(settings: EmbedSettings) -> str | None:
    """The hash of the weights that the settings name, or None if their folder lacks them.

    Nothing is downloaded.
    """
    if settings.weights is None:
        return PUBLISHED[settings.backbone_name].sha256
    try:
        return file_sha256(_own_file(settings.weights))
    except OSError:
        return None


def load_weights(settings: EmbedSettings, way_out: str = IN_A_RUN) -> Weights:
    """Read the weights, and download them first if they are the hub's and not in its cache."""
    if (name := settings.backbone_name) == NO_BACKBONE:
        raise WeightsError(f'The backbone is "none". Choose from: {", ".join(PUBLISHED)}.')
    published, folder = PUBLISHED[name], settings.weights
    path = _from_the_hub(published, way_out) if folder is None else _own_file(folder)
    try:
        content = path.read_bytes()
    except OSError as error:
        raise WeightsError(
            f"{path}: {error.strerror}. Put the {WEIGHTS_FILE} of {published.repository} there, "
            "or correct `weights` in the profile's [embed]."
        ) from error
    sha256 = hashlib.sha256(content).hexdigest()
    if settings.weights is None and sha256 != published.sha256:
        raise WeightsError(
            f"{path.resolve()}: not the published weights of {published.repository}. Delete the "
            "file, and it is downloaded again."
        )
    return Weights(name, sha256, content)


def weights_named(backbone: str, sha256: str, folder: str | None) -> Weights:
    """The weights with a hash: those in the folder if they have it, or else the published ones."""
    if backbone not in PUBLISHED:
        raise WeightsError(f"The backbone {backbone} is of a newer regrasp. Upgrade to use it.")
    for place in folder, None:
        settings = EmbedSettings.model_validate({"backbone": backbone, "weights": place})
        if weights_sha256(settings) == sha256:
            return load_weights(settings, IN_A_MODEL)
    found = f"{_own_file(folder)} is missing or has others" if folder else "no folder is named"
    raise WeightsError(
        f"This needs the weights of {backbone} with the SHA-256 {sha256}. They are not the "
        f"published ones, and {found}. Put them in the folder that `weights` names under [embed]."
    )


def _own_file(folder: str) -> Path:
    path = Path(folder).expanduser()
    return path if path.suffix == Path(WEIGHTS_FILE).suffix else path / WEIGHTS_FILE


def _from_the_hub(published: Published, way_out: str) -> Path:
    import huggingface_hub as hub

    repository, revision = published.repository, published.revision
    cached = hub.try_to_load_from_cache(repository, WEIGHTS_FILE, revision=revision)
    if isinstance(cached, str):
        return Path(cached)
    address = hub.hf_hub_url(repository, WEIGHTS_FILE, revision=revision)
    try:
        # Without a network the download would try again for minutes. This asks once.
        hub.get_hf_file_metadata(address, timeout=HUB_TIMEOUT_S)
        warnings.warn(
            f"Downloading {repository} ({published.megabytes} MB, {published.licence}) from the "
            "Hugging Face hub, once, to embed the cameras. None of your data is sent. To turn this "
            'off, set backbone = "none" or name a folder as `weights` in the profile\'s [embed].',
            stacklevel=1,
        )
        return Path(hub.hf_hub_download(repository, WEIGHTS_FILE, revision=revision))
    except _download_errors() as error:
        cache = Path(hub.constants.HF_HUB_CACHE, f"models--{repository.replace('/', '--')}")
        raise WeightsError(
            f"The weights {repository} could not be downloaded ({type(error).__name__}). Run again "
            f"with a network. {way_out.format(address=address, cache=cache)}"
        ) from error


def _download_errors() -> tuple[type[Exception], ...]:
    """The hub's own errors, and those of whichever HTTP library its version is built on."""
    from huggingface_hub.errors import HfHubHTTPError

    return OSError, RuntimeError, *HfHubHTTPError.__bases__

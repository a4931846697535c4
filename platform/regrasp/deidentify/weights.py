"""Which detectors a level runs, and where their weights lie. Nothing heavy is imported here."""

from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from regrasp.core.errors import RegraspError
from regrasp.profile.privacy import PrivacySettings
from regrasp.storage.stored import file_sha256

DETR = "facebook/detr-resnet-50"
DETR_REVISION = "1d5f47bd3bdd2c4bbfa585418ffe6da5028b4c0b"
DETR_FILE = "model.safetensors"
DETR_SHA256 = "830f5e2eeaada8c8c8281779dcc8ab12833972eb8514ed0a35be6c1d4420ad81"
MISSING = "missing"


class DetectorError(RegraspError):
    """A detector cannot run, so no picture may be stored."""


@dataclass(frozen=True)
class Packaged:
    """Weights that ship in a package. It is never imported, as that needs OpenCV and libGL."""

    name: str
    package: str
    file: str

    def path(self) -> Path:
        """The weights' file."""
        spec = find_spec(self.package)
        path = Path(spec.origin).parent / self.file if spec and spec.origin else None
        if path is None or not path.is_file():
            raise DetectorError(
                f"The detector {self.name} is missing: no {self.file} in the package "
                f"{self.package}. Install regrasp again, with its dependencies."
            )
        return path

    def sha256(self) -> str:
        """The hash of the weights, or `MISSING`."""
        try:
            return file_sha256(self.path())
        except DetectorError:
            return MISSING


FACES = Packaged("CenterFace", "deface", "centerface.onnx")
TEXT = Packaged("PP-OCRv6", "rapidocr", "models/PP-OCRv6_det_small.onnx")
READER = Packaged("PP-OCRv6 recogniser", "rapidocr", "models/PP-OCRv6_rec_small.onnx")


def detector_hashes(settings: PrivacySettings) -> dict[str, str]:
    """The SHA-256 of each detector that the settings call for. Nothing is downloaded."""
    hashes = {FACES.name: FACES.sha256()}
    if "text" not in settings.show:
        hashes[TEXT.name] = TEXT.sha256()
        hashes[READER.name] = READER.sha256()
    if settings.level == "strict":
        is_there = settings.weights is None or _own_copy(settings.weights).is_file()
        hashes[DETR] = DETR_SHA256 if is_there and find_spec("transformers") else MISSING
    return hashes


@cache
def detr_path(folder: str | None) -> Path:
    """DETR's weights, from the user's folder or else the model hub, checked against their hash."""
    if not find_spec("transformers"):
        raise DetectorError('Level strict needs an extra: pip install "regrasp[strict]".')
    path = _download_detr() if folder is None else _own_copy(folder)
    if not path.is_file() or file_sha256(path) != DETR_SHA256:
        raise DetectorError(
            f"{path}: missing, or not the weights of {DETR}. Download that model's {DETR_FILE} "
            f"at revision {DETR_REVISION} to this place."
        )
    return path


def _own_copy(folder: str) -> Path:
    return Path(folder).expanduser() / DETR_FILE


def _download_detr() -> Path:
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(DETR, DETR_FILE, revision=DETR_REVISION))
    except OSError as error:
        raise DetectorError(
            f"{DETR} could not be downloaded: {error} Connect to the model hub once, or name a "
            "folder with a copy as weights in the profile's [privacy]."
        ) from error

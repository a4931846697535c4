"""The `[embed]` section."""

import os
from typing import Literal, get_args

from pydantic import Field

from regrasp.core.errors import UsageError, list_choices
from regrasp.profile.section import Section

BackboneName = Literal["dinov2-small", "resnet18", "none"]
DEFAULT_BACKBONE, NO_BACKBONE = "dinov2-small", "none"
BACKBONE_VARIABLE = "REGRASP_BACKBONE"


class EmbedSettings(Section):
    """How the de-identified frames of cameras are embedded."""

    backbone: BackboneName | None = None
    """The pretrained network, or `none` to embed nothing. Left out, the environment's
    `REGRASP_BACKBONE`, or else `dinov2-small`."""
    weights: str | None = None
    """A folder with the backbone's `model.safetensors`, as published or fine-tuned. Left out, the
    published weights are downloaded once from the model hub."""
    rate_hz: float = Field(default=5, gt=0, le=1000)
    """The most frames a second that are embedded of each camera."""
    cameras: tuple[str, ...] = ()
    """The cameras to embed, with `*` as a wildcard. Left out, every colour, grey or thermal camera
    that models may see, unless its pictures are 64 pixels a side or less."""

    @property
    def backbone_name(self) -> str:
        """The backbone in force."""
        name = self.backbone or os.environ.get(BACKBONE_VARIABLE) or DEFAULT_BACKBONE
        if name not in get_args(BackboneName):
            choices = list_choices(name, get_args(BackboneName))
            raise UsageError(f'{BACKBONE_VARIABLE} is "{name}". Choose from: {choices}.')
        return name

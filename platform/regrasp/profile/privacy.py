"""The `[privacy]` section."""

from collections.abc import Iterable
from fnmatch import fnmatchcase
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, model_validator

from regrasp.core.spelling import topic_of
from regrasp.profile.section import Section

Corners = tuple[float, float, float, float]


def _within_picture(zone: Corners) -> Corners:
    left, top, right, bottom = zone
    if not (0 <= left < right <= 1 and 0 <= top < bottom <= 1):
        raise ValueError(
            "a zone is [left, top, right, bottom] in shares of the picture from 0 to 1, "
            "such as [0, 0, 0.5, 0.25]"
        )
    return zone


def is_listed(name: str, patterns: Iterable[str]) -> bool:
    """Whether a name is among those of a setting, where `*` is a wildcard."""
    return any(name == pattern or fnmatchcase(name, pattern) for pattern in patterns)


class PrivacySettings(Section):
    """What is masked, dropped or renamed before anything is stored."""

    level: Literal["standard", "strict"] = "standard"
    """`standard` masks faces and personal text. `strict` also masks all text, heads and screens."""
    text: Literal["personal", "all"] = "personal"
    """What text `standard` masks. `personal` is documents, screens' text, badges and plates."""
    people: Literal["faces", "silhouettes"] = "faces"
    """How much of a person is masked. Silhouettes need level `strict`."""
    show: tuple[Literal["text", "screens"], ...] = ()
    """What stays visible because the task needs it. Plates and documents count as text."""
    zones: dict[str, tuple[Annotated[Corners, AfterValidator(_within_picture)], ...]] = {}
    """For each camera, areas that are always masked: `[left, top, right, bottom]`, from 0 to 1."""
    no_people: tuple[str, ...] = ()
    """Cameras declared never to see people. Only their zones are masked, and auditors are told."""
    no_speech: tuple[str, ...] = ()
    """Microphones declared never to hear speech. Their spectrum is kept, and auditors are told."""
    registered: dict[str, str] = {}
    """The camera whose masks a depth stream or cloud takes, or "" for none. Left out, a guess."""
    keep: tuple[str, ...] = ()
    """Streams, columns and label kinds to store with their places and text. `*` is a wildcard."""
    words: tuple[str, ...] = ()
    """Words that are nobody's name, beyond English ones, such as `["greifen", "acme"]`."""
    names: tuple[str, ...] = ()
    """Columns, streams and label kinds that hold people's names, beyond those that say so."""
    weights: str | None = None
    """A folder with a copy of facebook/detr-resnet-50, for `strict` without the model hub."""

    @model_validator(mode="after")
    def _silhouettes_need_strict(self) -> Self:
        if self.people == "silhouettes" and self.level != "strict":
            raise ValueError('silhouettes need the detector for people: set level = "strict"')
        return self

    @model_validator(mode="after")
    def _text_is_shown_or_masked(self) -> Self:
        if self.text == "all" and "text" in self.show:
            raise ValueError('text = "all" masks what show = ["text"] shows: remove one of them')
        return self

    @property
    def masks_all_text(self) -> bool:
        return "text" not in self.show and (self.text == "all" or self.level == "strict")

    def zones_of(self, camera: str) -> list[Corners]:
        listed = [
            zones
            for pattern, zones in self.zones.items()
            if is_listed(camera, [pattern]) or is_listed(topic_of(camera), [pattern])
        ]
        return [zone for zones in listed for zone in zones]

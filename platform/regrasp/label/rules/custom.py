"""The rules that a profile names under `custom`: plain functions in the home's `rules` folder."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from regrasp.core.records import Label, Log
from regrasp.core.series import Span
from regrasp.engine.plugins import HASH_DIGITS, Plugin
from regrasp.label.rules.apply import checked_labels


@dataclass(frozen=True)
class CustomRule:
    """Its version holds the hash of its file, so an edit labels every log again."""

    plugin: Plugin

    @classmethod
    def load(cls, folder: Path, reference: str) -> "CustomRule":
        plugin = Plugin.named_by_profile(reference, folder)
        plugin.load()
        return cls(plugin)

    @property
    def version(self) -> str:
        return f"{self.plugin.reference} {self.plugin.sha256[:HASH_DIGITS]}"

    def apply(self, log: Log, episodes: Sequence[Span]) -> Iterator[Label]:
        return checked_labels(self.plugin.load()(log, list(episodes)), self.version)

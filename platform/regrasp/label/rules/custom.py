"""A team's own rules: plain functions in the home's `rules` folder."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from pathlib import Path

from regrasp.core.errors import RegraspError
from regrasp.core.records import Label, Log
from regrasp.core.series import Span
from regrasp.engine.plugins import HASH_DIGITS, Plugin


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
        for label in self.plugin.load()(log, list(episodes)) or ():
            if not _is_label(label):
                raise RegraspError(
                    f"The rule {self.version} gave {label!r}. It must give regrasp.Label, with "
                    "times in whole nanoseconds."
                )
            end_ns = label.start_ns if label.end_ns is None else label.end_ns
            stated = replace(label, value=str(label.value), end_ns=end_ns)
            yield replace(stated, source="rule", version=self.version)


def _is_label(given: object) -> bool:
    if not isinstance(given, Label):
        return False
    return all(
        each is None or isinstance(each, Integral) for each in (given.start_ns, given.end_ns)
    )

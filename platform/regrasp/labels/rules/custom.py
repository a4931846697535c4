"""A team's own rules: plain functions in the home's `rules` folder."""

import runpy
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from pathlib import Path

from regrasp.errors import ProfileError, RegraspError, list_choices
from regrasp.logs.source import file_sha256
from regrasp.records import Label, Log
from regrasp.series import Span

HASH_DIGITS = 12


@dataclass(frozen=True)
class CustomRule:
    """Its version holds the hash of its file, so an edit labels every log again."""

    version: str
    function: Callable[[Log, list[Span]], Iterable[Label]]

    @classmethod
    def load(cls, folder: Path, reference: str) -> "CustomRule":
        """Only the home's own files are run, as a profile may arrive with the logs."""
        stem, _, name = reference.partition(":")
        files = {path.stem: path for path in folder.glob("*.py")}
        if (path := files.get(stem.removesuffix(".py"))) is None:
            raise ProfileError(
                f'{folder}: no file for the rule "{reference}", which is written "file:function". '
                f"It has: {list_choices(stem, files)}."
            )
        try:
            defined = runpy.run_path(str(path))
        except (SyntaxError, ImportError, NameError) as error:
            raise ProfileError(f"{path}: cannot be loaded: {error}") from None
        if not callable(defined.get(name)):
            functions = (key for key, value in defined.items() if callable(value))
            raise ProfileError(f'{path}: no "{name}". It has: {list_choices(name, functions)}.')
        return cls(f"{reference} {file_sha256(path)[:HASH_DIGITS]}", defined[name])

    def apply(self, log: Log, episodes: Sequence[Span]) -> Iterator[Label]:
        for label in self.function(log, list(episodes)) or ():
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

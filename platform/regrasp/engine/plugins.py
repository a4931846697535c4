"""Load a user's own code: a name in one Python file, or in a module of an installed package.

The file's text is kept with its hash, and that text is what runs. So lineage names the very code,
a worker needs no copy of the file, and an edit changes nothing that was made before it.
"""

import hashlib
import importlib.util
import inspect
import linecache
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.metadata import packages_distributions
from pathlib import Path
from types import ModuleType
from typing import Any

from regrasp.core.errors import ProfileError, RegraspError, UsageError, list_choices

HASH_DIGITS = 12
FORMS = '"file.py:name" or "package.module:name"'


@dataclass(frozen=True)
class Plugin:
    reference: str
    """`file.py:name` or `package.module:name`, without any folder."""
    source: bytes
    path: Path | None = None
    """Its `__file__`, for code that reads the files beside it."""

    @classmethod
    def named_by_user(cls, reference: str) -> "Plugin":
        """What someone typed: a file anywhere, or any module that Python can import."""
        place, name = _split(reference, UsageError)
        if not place.endswith(".py"):
            return cls._from_module(place, name, UsageError)
        path = Path(place).expanduser()
        if not path.is_file():
            raise UsageError(f"{path}: no such file.")
        return cls(f"{path.name}:{name}", path.read_bytes())

    @classmethod
    def named_by_profile(cls, reference: str, folder: Path) -> "Plugin":
        """A profile can arrive with the logs, so it may name only a file in a folder of the home,
        or an installed package."""
        place, name = _split(reference, ProfileError)
        files = {path.stem: path for path in folder.glob("*.py")}
        if path := files.get(place.removesuffix(".py")):
            return cls(f"{place}:{name}", path.read_bytes())
        if place.endswith(".py") or not _is_installed(place):
            raise ProfileError(
                f'{folder}: no file for "{reference}", and no such package is installed. A profile '
                f"may name only those, as {FORMS}. It has: {list_choices(place, files)}."
            )
        return cls._from_module(place, name, ProfileError)

    @property
    def sha256(self) -> str:
        return hashlib.sha256(self.source).hexdigest()

    def load(self) -> Any:
        """What the reference names. The file runs once in each process."""
        name, defined = self.reference.rpartition(":")[2], vars(self.module())
        if not callable(defined.get(name)):
            own = [
                key
                for key, value in defined.items()
                if getattr(value, "__module__", "") == self._name
            ]
            raise ProfileError(f'{self._place}: no "{name}". It has: {list_choices(name, own)}.')
        return defined[name]

    @contextmanager
    def running(self, doing: str, failure: type[RegraspError] = RegraspError) -> Iterator[None]:
        """Turn an error in the user's code into a sentence that gives its line."""
        try:
            yield
        except RegraspError:
            raise
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)
            lines = [frame.lineno for frame in frames if frame.filename == self._file]
            where = f"{self._place}, line {lines[-1]}" if lines else self._place
            raise failure(f"{where}: {doing} failed. {type(error).__name__}: {error}") from error

    @property
    def _place(self) -> str:
        return self.reference.rpartition(":")[0]

    @property
    def _file(self) -> str:
        return f"<{self._place} {self.sha256[:HASH_DIGITS]}>"

    @property
    def _name(self) -> str:
        """Within the package that it came from, if any, so that relative imports work."""
        package = "" if self._place.endswith(".py") else self._place.rpartition(".")[0]
        placed = hashlib.sha256(self.source + bytes(self.path)).hexdigest() if self.path else None
        return f"{package}.regrasp_plugin_{(placed or self.sha256)[:HASH_DIGITS]}".lstrip(".")

    def module(self) -> ModuleType:
        if self._name not in sys.modules:
            module = sys.modules[self._name] = ModuleType(self._name)
            module.__package__ = self._name.rpartition(".")[0]
            if self.path:
                module.__file__ = str(self.path)
            try:
                with self.running("loading it", ProfileError):
                    lines = importlib.util.decode_source(self.source).splitlines(keepends=True)
                    linecache.cache[self._file] = (len(self.source), None, lines, self._file)
                    exec(compile(self.source, self._file, "exec"), vars(module))
            except RegraspError:
                del sys.modules[self._name]
                raise
        return sys.modules[self._name]

    @classmethod
    def _from_module(cls, module: str, name: str, failure: type[UsageError]) -> "Plugin":
        """The source is that of the module which defines the name."""
        with cls(f"{module}:{name}", b"").running("importing it", failure):
            named = getattr(importlib.import_module(module), name)
            path = Path(inspect.getfile(named))
            place = named.__module__ + ".__init__" * (path.stem == "__init__")
            return cls(f"{place}:{named.__name__}", path.read_bytes())


def _split(reference: str, failure: type[UsageError]) -> tuple[str, str]:
    place, _, name = reference.strip().rpartition(":")
    if not place or not name.isidentifier():
        raise failure(f'"{reference}" names no code. Write {FORMS}.')
    return place, name


def _is_installed(module: str) -> bool:
    """Not Python's own, and not merely found in the working folder, where the logs may lie."""
    parts = module.split(".")
    if not all(part.isidentifier() and not part.startswith("__") for part in parts):
        return False
    spec = None if parts[0] in sys.stdlib_module_names else importlib.util.find_spec(parts[0])
    if spec is None:
        return False
    places = spec.submodule_search_locations or [spec.origin or ""]
    is_here = any(Path(place).resolve().parent == Path.cwd().resolve() for place in places)
    return not is_here or parts[0] in packages_distributions()

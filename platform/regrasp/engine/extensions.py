"""Extension points: where formats, checks, suites, rules and steps are registered.

An installed package registers through entry points, as regrasp does with its own. A team may also
put Python files into the home's `plugins` folder. A profile registers nothing, since it can arrive
with the logs.
"""

import hashlib
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from types import ModuleType
from typing import Generic, Protocol, TypeVar

from regrasp.core.errors import RegraspError, UsageError, list_choices
from regrasp.core.records import CodeOrigin
from regrasp.engine.plugins import Plugin
from regrasp.storage.home import HOME_VARIABLE, Home

OWN_DISTRIBUTION = "regrasp"


class Named(Protocol):
    @property
    def name(self) -> str: ...


Kind = TypeVar("Kind", bound=Named)


@dataclass(frozen=True)
class Extension(Generic[Kind]):
    """Something registered, with the code that it came from."""

    value: Kind
    code: CodeOrigin | None
    """None for regrasp's own, which its steps' versions stand for."""


@dataclass(frozen=True)
class ExtensionPoint(Generic[Kind]):
    """All that is registered of one kind: regrasp's own, then other packages', then the home's.

    An entry point names one object of the kind, a sequence of them, or a module that defines some.
    """

    name: str
    """The group of entry points is `regrasp.` and this."""
    kind: type[Kind]

    def extensions(self) -> dict[str, Extension[Kind]]:
        """By name, in order of registration."""
        return _registered(self, home_files())

    def values(self) -> list[Kind]:
        return [extension.value for extension in self.extensions().values()]

    def get(self, name: str) -> Kind:
        extensions = self.extensions()
        if name not in extensions:
            raise UsageError(
                f'None of the {self.name} is called "{name}". Install the package that has it, '
                f"or choose from: {list_choices(name, extensions)}."
            )
        return extensions[name].value

    def code(self) -> list[CodeOrigin]:
        """The code of those that are not regrasp's own."""
        return [extension.code for extension in self.extensions().values() if extension.code]


_chosen_files: list[tuple[Plugin, ...]] = []


def home_files() -> tuple[Plugin, ...]:
    """The plug-in files in use: those that `using` chose, or else the default home's."""
    return _chosen_files[-1] if _chosen_files else files_in(Home.at())


def files_in(home: Home) -> tuple[Plugin, ...]:
    paths = sorted(home.plugins.glob("[!._]*.py"))
    return tuple(Plugin(f"plugins/{path.name}:", path.read_bytes()) for path in paths)


@contextmanager
def using(files: tuple[Plugin, ...]) -> Iterator[None]:
    """Take the home's plug-ins from these files. A worker is sent them, as it has no home."""
    _chosen_files.append(files)
    try:
        yield
    finally:
        _chosen_files.pop()


def refuse_plugins_among(logs: Path, *, with_profile: bool = False) -> None:
    """A home that nobody named, and that lies among the logs, may have come with them.

    A profile can also name the code in its folders of rules, models and scenarios.
    """
    if _chosen_files or os.environ.get(HOME_VARIABLE):
        return
    home = Home.at()
    named_by_profile = (home.rules, home.model_classes, home.scenarios) if with_profile else ()
    for folder in (home.plugins, *named_by_profile):
        holds_code = any(folder.glob("*.py"))
        if holds_code and folder.is_relative_to((logs if logs.is_dir() else logs.parent).resolve()):
            raise UsageError(
                f"{folder}: holds code, and lies among the logs, so it may have come with them. "
                f"If it is yours, name the home with --home or {HOME_VARIABLE}."
            )


def entry_points_of(name: str) -> list[EntryPoint]:
    """The entry points of the group `regrasp.NAME`, with regrasp's own first."""
    group = (entry for entry in _all_entry_points() if entry.group == f"regrasp.{name}")
    return sorted(group, key=lambda entry: (package_of(entry) is not None, entry.name))


@cache
def _registered(
    point: ExtensionPoint[Kind], files: tuple[Plugin, ...]
) -> dict[str, Extension[Kind]]:
    found: dict[str, Extension[Kind]] = {}
    for value, origin, sha256 in (*_installed(point), *_in_files(point, files)):
        earlier = found.get(value.name)
        if earlier and earlier.value is not value:
            first = earlier.code.origin if earlier.code else OWN_DISTRIBUTION
            raise UsageError(
                f'Two {point.name} are called "{value.name}": one in {first}, and one in '
                f"{origin or OWN_DISTRIBUTION}. Rename one."
            )
        code = CodeOrigin(point.name, value.name, origin, sha256) if origin else None
        found.setdefault(value.name, Extension(value, code))
    return found


def _installed(point: ExtensionPoint[Kind]) -> Iterator[tuple[Kind, str | None, str]]:
    for entry in entry_points_of(point.name):
        package = package_of(entry)
        with Plugin(f"{entry.module}:", b"").running("importing it", UsageError):
            named = entry.load()
        values = _defined_in(named, point.kind)
        if not values:
            raise UsageError(
                f"{package or OWN_DISTRIBUTION}: its entry point {entry.name} in {entry.group} "
                f"names no {point.kind.__name__}. Correct it, or uninstall the package."
            )
        sha256 = hash_of_package(entry.module.partition(".")[0]) if package else ""
        yield from ((value, package, sha256) for value in values)


def _in_files(
    point: ExtensionPoint[Kind], files: Sequence[Plugin]
) -> Iterator[tuple[Kind, str | None, str]]:
    for file in files:
        for value in _defined_in(file.module(), point.kind):
            yield value, file.reference.removesuffix(":"), file.sha256


def _defined_in(named: object, kind: type[Kind]) -> list[Kind]:
    if isinstance(named, ModuleType):
        named = list(vars(named).values())
    candidates = named if isinstance(named, list | tuple) else [named]
    return [candidate for candidate in candidates if isinstance(candidate, kind)]


def package_of(entry: EntryPoint) -> str | None:
    """The distribution's name and version, or None if it is regrasp."""
    if not entry.dist or entry.dist.name == OWN_DISTRIBUTION:
        return None
    return f"{entry.dist.name} {entry.dist.version}"


@cache
def _all_entry_points() -> list[EntryPoint]:
    """Read once, as each reading opens a file of every installed package."""
    installed = entry_points()
    groups = (group for group in installed.groups if group.startswith("regrasp."))
    return [entry for group in groups for entry in installed.select(group=group)]


@cache
def hash_of_package(name: str) -> str:
    """Of all its Python files, since what is registered may call any of them."""
    package = sys.modules[name]
    folders = map(Path, getattr(package, "__path__", ()))
    paths = [path for folder in folders for path in sorted(folder.rglob("*.py"))]
    sources = (path.read_bytes() for path in paths or [Path(str(package.__file__))])
    return hashlib.sha256(b"".join(sources)).hexdigest()


def naming_errors(
    code: CodeOrigin | None, doing: str, failure: type[RegraspError] = RegraspError
) -> AbstractContextManager[None]:
    """Turn an error in a team's code into a message that names its file or package."""
    return plugin_of(code).running(doing, failure) if code else nullcontext()


def plugin_of(code: CodeOrigin) -> Plugin:
    """The home's file that holds some code, so that errors give its line, or else its package."""
    in_home = (file for file in home_files() if file.sha256 == code.sha256)
    return next(in_home, Plugin(f"{code.origin}:", b""))

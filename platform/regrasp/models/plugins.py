"""Find model classes and families by name, and say where their code came from.

Both are registered as entry points of the group `regrasp.models`, under the name that users give.
Only the entry point that is asked for is imported, so installing a package changes no model.
"""

import inspect
from collections.abc import Iterable, Sequence
from importlib import import_module
from importlib.metadata import EntryPoint
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from regrasp.core.errors import ProfileError, list_choices
from regrasp.core.records import CodeOrigin
from regrasp.core.spelling import plain_word
from regrasp.engine.extensions import entry_points_of, files_in, hash_of_package, package_of
from regrasp.engine.plugins import Plugin
from regrasp.storage.home import Home

if TYPE_CHECKING:
    from regrasp.models.family import Family

MODELS = "models"


def class_named_by_user(home: Home, reference: str) -> Plugin:
    """What `--model` names: a registered class, or one in any file or module."""
    if ":" not in reference:
        return _registered_class(home, reference)
    return Plugin.named_by_user(reference)


def class_named_by_profile(home: Home, reference: str) -> Plugin:
    """What a profile names: a registered class, or one in the home or in an installed package."""
    if ":" not in reference:
        return _registered_class(home, reference)
    file = reference.rpartition(":")[0].strip()
    is_in_plugins = (home.plugins / file).is_file() and not (home.model_classes / file).exists()
    return Plugin.named_by_profile(reference, home.plugins if is_in_plugins else home.model_classes)


def is_model_class(candidate: object) -> bool:
    """Whether it is a class with `fit` and `score`, or with `network`."""
    has = {name for name in ("fit", "score", "network") if callable(getattr(candidate, name, None))}
    return inspect.isclass(candidate) and ("network" in has or {"fit", "score"} <= has)


def class_origins(name: str, plugin: Plugin) -> tuple[CodeOrigin, ...]:
    """The package that a model class comes from, if any. The class may call any of its files."""
    module = plugin.reference.rpartition(":")[0]
    package = module.partition(".")[0]
    if module.endswith(".py") or not find_spec(package):
        return ()
    entries = (entry for entry in entry_points_of(MODELS) if _top_package(entry) == package)
    distribution = next(filter(None, map(package_of, entries)), package)
    return (_origin(name, package, distribution),)


def families_named(names: Sequence[str]) -> dict[str, "Family"]:
    """In order of rank. Without names, all of regrasp's own."""
    built_in = [entry.name for entry in entry_points_of(MODELS) if not package_of(entry)]
    families = {name: family_named(name) for name in sorted(names or built_in)}
    return dict(sorted(families.items(), key=lambda item: item[1].rank))


def family_named(name: str) -> "Family":
    from regrasp.models.family import Family

    family = _load(_family_entry(name))
    if not isinstance(family, Family):
        raise ProfileError(
            f'"{name}" is no family of models. If it is a class, write model = "{name}" under '
            "[model], and leave it out of `families`."
        )
    return family


def family_origins(names: Iterable[str]) -> tuple[CodeOrigin, ...]:
    """The packages of those families that are not regrasp's own."""
    entries = {name: _family_entry(name) for name in names}
    return tuple(
        _origin(name, _top_package(entry), distribution)
        for name, entry in entries.items()
        if (distribution := package_of(entry))
    )


def _registered_class(home: Home, name: str) -> Plugin:
    """An installed package's class, or else one that a file of the home's `plugins` defines."""
    if entry := entry_named(name):
        if not inspect.isclass(_load(entry)):
            raise ProfileError(
                f'"{name}" is no model class. If it is a family of models, write '
                f'families = ["{name}"] under [model].'
            )
        return Plugin.named_by_user(f"{entry.module}:{entry.attr}")
    in_home = [
        (class_name, file)
        for file in files_in(home)
        for class_name, defined in vars(file.module()).items()
        if is_model_class(defined) and defined.__module__ == file.module().__name__
    ]
    found = [Plugin(f"{file.reference}{name}", file.source) for own, file in in_home if own == name]
    _require_one(name, [plugin.reference for plugin in found])
    if not found:
        installed = [entry.name for entry in entry_points_of(MODELS) if package_of(entry)]
        choices = list_choices(name, [*installed, *(class_name for class_name, _ in in_home)])
        raise ProfileError(
            f'No model is called "{name}". Install the package that has it, put its file into '
            f'{home.plugins}, or write "file.py:Class". Registered are: {choices}.'
        )
    return found[0]


def _family_entry(name: str) -> EntryPoint:
    if entry := entry_named(name):
        return entry
    choices = list_choices(name, [known.name for known in entry_points_of(MODELS)])
    raise ProfileError(
        f'No family of models is called "{name}". Install the package that has it, or correct '
        f"`families` under [model]. Registered are: {choices}."
    )


def entry_named(name: str) -> EntryPoint | None:
    word = plain_word(name)
    found = [entry for entry in entry_points_of(MODELS) if plain_word(entry.name) == word]
    _require_one(name, [package_of(entry) or "regrasp" for entry in found])
    return found[0] if found else None


def _require_one(name: str, origins: Sequence[str]) -> None:
    if len(origins) > 1:
        places = " and in ".join(origins)
        raise ProfileError(f'Two models are called "{name}": in {places}. Rename one.')


def _load(entry: EntryPoint) -> Any:
    with Plugin(f"{entry.module}:", b"").running("importing it", ProfileError):
        return entry.load()


def _top_package(entry: EntryPoint) -> str:
    return entry.module.partition(".")[0]


def _origin(name: str, package: str, distribution: str) -> CodeOrigin:
    with Plugin(f"{package}:", b"").running("importing it", ProfileError):
        import_module(package)
    return CodeOrigin(MODELS, name, distribution, hash_of_package(package))

"""A profile as it may leave the home: without comments, places on disk and plug-ins' settings."""

import tomllib
from pathlib import PurePath
from typing import Any

from regrasp.profile.schema import Profile
from regrasp.profile.section import respell

PATH_KEYS = ("file", "run_table", "urdf", "mesh", "weights")


def shareable_text(profile_toml: str) -> str:
    import tomlkit

    settings = respell(tomllib.loads(profile_toml.removeprefix("\ufeff")), Profile)
    return tomlkit.dumps(shareable(settings))


def shareable(settings: dict[str, Any]) -> dict[str, Any]:
    """A plug-in's settings may hold a token. `[embed]` stays, as a model needs its `weights`."""
    kept = {
        section: _without_folders(keys) if section != "embed" else keys
        for section, keys in settings.items()
        if section != "steps"
    }
    kept.get("logs", {}).pop("source", None)
    return kept


def _without_folders(value: Any, key: str = "") -> Any:
    if isinstance(value, dict):
        return {name: _without_folders(item, name) for name, item in value.items()}
    is_place = key in PATH_KEYS and isinstance(value, str) and value.startswith(("/", "~", "s3:"))
    return PurePath(value).name if is_place else value

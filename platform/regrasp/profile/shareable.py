"""A profile as it may leave the home: without places on disk and plug-ins' settings."""

import tomllib
from pathlib import PurePath
from typing import Any

from regrasp.profile.schema import Profile
from regrasp.profile.section import respell

PATH_KEYS = ("file", "run_table", "urdf", "mesh", "weights")


def settings_in(profile_toml: str) -> dict[str, Any]:
    settings: dict[str, Any] = respell(tomllib.loads(profile_toml.removeprefix("\ufeff")), Profile)
    return settings


def shareable_profile(profile_toml: str) -> Profile:
    return Profile.model_validate(shareable(settings_in(profile_toml)))


def shareable(settings: dict[str, Any]) -> dict[str, Any]:
    """A plug-in's settings may hold a token, and `rename` holds labels as they were typed.

    `[embed]` stays as it is, since a model needs its `weights`.
    """
    kept = {
        section: _without_folders(keys) if section != "embed" else keys
        for section, keys in settings.items()
    }
    for section, key in ("logs", "source"), ("labels", "rename"):
        if kept.get(section, {}).get(key):
            del kept[section][key]
    return {section: keys for section, keys in kept.items() if section != "steps" or not keys}


def _without_folders(value: Any, key: str = "") -> Any:
    if isinstance(value, dict):
        return {name: _without_folders(item, name) for name, item in value.items()}
    is_place = key in PATH_KEYS and isinstance(value, str) and value.startswith(("/", "~", "s3:"))
    return PurePath(value).name if is_place else value

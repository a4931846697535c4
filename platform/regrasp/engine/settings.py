"""A step's settings, from the profile."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from pydantic import BaseModel, ValidationError

from regrasp.core.errors import ProfileError, list_choices
from regrasp.core.spelling import plain_word
from regrasp.engine.step import BaseStep
from regrasp.profile.schema import Profile
from regrasp.profile.section import is_section, respell
from regrasp.storage.home import ProfileFolder


def settings_by_step(
    steps: Sequence[BaseStep[Any]], profile: Profile, folder: ProfileFolder
) -> dict[str, Any]:
    """All at once, so that a mistake stops a run before it has done any work."""
    known = [step.name for step in steps if is_section(step.settings)]
    sections: dict[str, dict[str, Any]] = {}
    for typed, keys in _sections(profile.steps, known):
        if plain_word(typed) not in known:
            raise ProfileError(
                f'{folder.profile_file}: [steps] has settings for "{typed}", but no such step '
                "takes any. Install its plug-in, remove the section, or choose from: "
                f"{list_choices(typed, known)}."
            )
        if sections.setdefault(plain_word(typed), keys) is not keys:
            raise ProfileError(f'{folder.profile_file}: [steps] has "{typed}" twice. Remove one.')
    return {
        step.name: _settings_of(step, sections.get(step.name, {}), profile, folder)
        for step in steps
    }


def _sections(
    tables: Mapping[str, dict[str, Any]], known: Sequence[str]
) -> Iterator[tuple[str, dict[str, Any]]]:
    """TOML reads `[steps.press.wear]` as a table in a table, and it means the step `press.wear`."""
    for typed, keys in tables.items():
        is_stage = any(name.startswith(f"{plain_word(typed)}.") for name in known)
        if is_stage and all(isinstance(inner, dict) for inner in keys.values()):
            yield from _sections({f"{typed}.{name}": inner for name, inner in keys.items()}, known)
        else:
            yield typed, keys


def _settings_of(
    step: BaseStep[Any], section: dict[str, Any], profile: Profile, folder: ProfileFolder
) -> Any:
    """What a function makes of the profile, or a model of the section `[steps.NAME]`."""
    if not is_section(step.settings):
        return step.settings(profile) if step.settings else None
    model: type[BaseModel] = step.settings  # type: ignore[assignment]
    where = f"{folder.profile_file}: [steps.{step.name}]"
    stated = respell(section, model)
    if unknown := [key for key in stated if key not in model.model_fields]:
        choices = list_choices(unknown[0], model.model_fields)
        raise ProfileError(f'{where} has no key "{unknown[0]}". It has: {choices}.')
    try:
        return model.model_validate(stated)
    except ValidationError as invalid:
        mistakes = (
            f"{'.'.join(map(str, error['loc']))}: {error['msg']}." for error in invalid.errors()
        )
        raise ProfileError(f"{where} {' '.join(mistakes)}") from None

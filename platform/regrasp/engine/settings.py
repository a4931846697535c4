"""A step's settings, from the profile."""

from collections.abc import Sequence
from typing import Any

from pydantic import BaseModel, ValidationError

from regrasp.core.errors import ProfileError, list_choices
from regrasp.core.spelling import plain_word
from regrasp.engine.step import BaseStep
from regrasp.profile.schema import Profile
from regrasp.profile.spelling import is_section, respell
from regrasp.storage.home import ProfileFolder


def settings_by_step(
    steps: Sequence[BaseStep[Any]], profile: Profile, folder: ProfileFolder
) -> dict[str, Any]:
    """All at once, so that a mistake stops a run before it has done any work."""
    known = [step.name for step in steps if is_section(step.settings)]
    for name in profile.steps:
        if plain_word(name) not in known:
            raise ProfileError(
                f'{folder.profile_file}: [steps] has settings for "{name}", but no such step takes '
                f"any. Install its plug-in, or choose from: {list_choices(name, known)}."
            )
    return {step.name: _settings_of(step, profile, folder) for step in steps}


def _settings_of(step: BaseStep[Any], profile: Profile, folder: ProfileFolder) -> Any:
    """What a function makes of the profile, or a model of the section `[steps.NAME]`."""
    if not is_section(step.settings):
        return step.settings(profile) if step.settings else None
    model: type[BaseModel] = step.settings  # type: ignore[assignment]
    where = f'{folder.profile_file}: [steps."{step.name}"]'
    typed = (keys for name, keys in profile.steps.items() if plain_word(name) == step.name)
    stated = respell(next(typed, {}), model)
    if unknown := [key for key in stated if key not in model.model_fields]:
        choices = list_choices(unknown[0], model.model_fields)
        raise ProfileError(f'{where} has no key "{unknown[0]}". It has: {choices}.')
    try:
        return model.model_validate(stated)
    except ValidationError as invalid:
        mistakes = (f"{'.'.join(map(str, x['loc']))}: {x['msg']}." for x in invalid.errors())
        raise ProfileError(f"{where} {' '.join(mistakes)}") from None

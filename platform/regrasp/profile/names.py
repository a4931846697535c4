"""Check the names of streams and columns in a profile against those in the logs."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from regrasp.core.errors import ProfileError, list_choices
from regrasp.core.roles import Role
from regrasp.core.spelling import fits_name, toml_key, toml_text
from regrasp.profile.privacy import is_listed
from regrasp.profile.schema import Profile

Held = Mapping[str, Sequence[str]]


def check_profile(profile: Profile, held: Held, origin: str) -> None:
    """Refuse a profile that names a stream or column which no log holds, as a typing error does.

    `held` maps each stream seen in any log to its columns. With no log there is nothing to check.
    """
    mistakes = [*_unknown_streams(profile, held), *_unknown_columns(profile, held)] if held else []
    mistakes += _read_from_ignored(profile, held)
    if profile.labels.success and profile.episodes.by != "log":
        mistakes.append(
            "`success` under [labels] judges a whole log, but [episodes] cuts it into attempts. "
            f"Write columns = {{ outcome = {toml_text(profile.labels.success)} }} instead."
        )
    if mistakes:
        raise ProfileError("\n".join(f"{origin}: {mistake}" for mistake in mistakes))


def _unknown_streams(profile: Profile, held: Held) -> Iterator[str]:
    """Each name is matched as its step matches it, so that no accepted name is without effect."""
    align, privacy, marker = profile.align, profile.privacy, profile.episodes.stream
    unknown = {
        "[streams]": [name for name in profile.streams if name not in held],
        "[align]": [name for name in (*align.clocks, align.reference) if name and name not in held],
        "[episodes]": [marker] if marker and not _fits(marker, held) else [],
        "[privacy]": [
            *(name for name in (*privacy.no_people, *privacy.zones) if not _lists_any(name, held)),
            *(name for name in privacy.registered if name not in held),
        ],
    }
    for key, names in unknown.items():
        for name in names:
            yield f'{key} names the stream "{name}", which no log holds. {_they_have(name, held)}'


def _unknown_columns(profile: Profile, held: Held) -> Iterator[str]:
    for stream in (name for name in profile.streams if name in held):
        settings = profile.stream(stream)
        for name in (*settings.channels, *settings.exclude, *settings.units):
            if not _fits(name, held[stream]):
                choices = list_choices(name, held[stream])
                yield f'[streams.{toml_key(stream)}] has no column "{name}". It has: {choices}.'

    columns = [column for names in held.values() for column in names]
    named = {
        "[episodes]": [*filter(None, [profile.episodes.column])],
        "[labels]": profile.labels.answer_columns,
        "[logs]": profile.logs.text,
    }
    for key, names in named.items():
        for name in names:
            if not _fits(name, _references(held)):
                they_have = _they_have(name, [*columns, *held])
                yield f'{key} names the column "{name}", which no log holds. {they_have}'


def _read_from_ignored(profile: Profile, held: Held) -> Iterator[str]:
    """An ignored stream is not stored, so nothing could be read from it."""
    ignored = [name for name in held if profile.stream(name).role is Role.IGNORE]
    stored = {name: columns for name, columns in held.items() if name not in ignored}
    episodes, align = profile.episodes, profile.align
    named = (*profile.labels.answer_columns, episodes.column, episodes.stream, align.reference)
    for name in filter(None, named):
        for stream in () if _fits(name, _references(stored)) else ignored:
            if _fits(name, _references({stream: held[stream]})):
                yield (
                    f'"{name}" is needed, but the role of {stream} is "ignore", so it is not '
                    'stored. To store it and hide it from models, write role = "state".'
                )


def _references(held: Held) -> list[str]:
    """Every way to name a stream or one of its columns."""
    columns = [(stream, column) for stream, names in held.items() for column in names]
    return [*(column for _, column in columns), *map(":".join, columns), *held]


def _fits(pattern: str, names: Iterable[str]) -> bool:
    return any(fits_name(name, [pattern]) for name in names)


def _lists_any(pattern: str, names: Iterable[str]) -> bool:
    return any(is_listed(name, [pattern]) for name in names)


def _they_have(wrong: str, names: Iterable[str]) -> str:
    return f"They have: {list_choices(wrong, names)}."

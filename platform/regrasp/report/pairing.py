"""Which channel of a second release stands for which of the first, and in what units."""

import math
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from regrasp.core.errors import UsageError, list_choices
from regrasp.core.spelling import fits_name

WILDCARD = "*"


@dataclass(frozen=True)
class Pairing:
    """Channels of the same name are paired, unless `renames` says otherwise."""

    renames: Mapping[str, str] = field(default_factory=dict)
    """B's name for a stream or a `stream:channel` of A. A `*` in both stands for the same text."""
    scales: Mapping[str, float] = field(default_factory=dict)
    """For patterns of B's channels, the factor that turns their values into A's units."""

    @classmethod
    def parse(cls, matches: Iterable[str], scales: Iterable[str]) -> "Pairing":
        """From the options `--match A=B` and `--scale B=FACTOR`."""
        return cls(dict(map(_parse_match, matches)), dict(map(_parse_scale, scales)))

    def counterpart(self, channel: str) -> str:
        """B's name for a channel of A."""
        stream, _, name = channel.rpartition(":")
        by_pattern = (_substituted(channel, *pair) for pair in self.renames.items())
        renamed = self.renames.get(channel) or next(filter(None, by_pattern), None)
        return renamed or f"{self.renames.get(stream, stream)}:{name}"

    def scale_of(self, channel: str) -> float | None:
        """The factor on a channel of B, if one was given."""
        fitting = (scale for name, scale in self.scales.items() if fits_name(channel, [name]))
        return next(fitting, None)

    def check(self, a: str, in_a: Collection[str], b: str, in_b: Collection[str]) -> None:
        """Refuse a name that its side lacks, as a typing error would else pair nothing."""
        for side, held, names in (a, in_a, self.renames), (b, in_b, self.renames.values()):
            known = sorted({*held, *(channel.rpartition(":")[0] for channel in held)} - {""})
            for name in _missing(names, known):
                choices = list_choices(name, known)
                raise UsageError(f'{side} has no "{name}". It has: {choices}.')
        for name in self.scales:
            if not any(fits_name(channel, [name]) for channel in in_b):
                raise UsageError(f'{b} has no "{name}". It has: {list_choices(name, in_b)}.')


def _missing(names: Iterable[str], known: Collection[str]) -> Iterator[str]:
    for name in names:
        if name not in known and not any(_substituted(own, name, name) for own in known):
            yield name


def _substituted(name: str, pattern: str, other: str) -> str | None:
    """The other pattern, with the text that the first one's wildcard stands for in the name."""
    start, wildcard, end = pattern.partition(WILDCARD)
    rest = name.removeprefix(start)
    if not (wildcard and name.startswith(start) and rest.endswith(end)):
        return None
    return other.replace(WILDCARD, rest.removesuffix(end))


def _parse_match(typed: str) -> tuple[str, str]:
    ours, _, theirs = (part.strip() for part in typed.partition("="))
    if not (ours and theirs):
        raise UsageError(f'--match "{typed}" pairs nothing. Write NAME_IN_A=NAME_IN_B.')
    if (ours.count(WILDCARD), theirs.count(WILDCARD)) not in ((0, 0), (1, 1)):
        raise UsageError(f'--match "{typed}": write one {WILDCARD} on each side, or none.')
    return ours, theirs


def _parse_scale(typed: str) -> tuple[str, float]:
    name, _, number = typed.rpartition("=")
    try:
        factor = float(number)
    except ValueError:
        factor = math.nan
    if not (name.strip() and factor and math.isfinite(factor)):
        raise UsageError(f'--scale "{typed}" gives no factor. Write stream:channel=NUMBER, not 0.')
    return name.strip(), factor

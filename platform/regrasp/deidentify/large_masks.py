"""The finding that much of a camera is masked, with the settings that would spare it."""

import json
from collections.abc import Iterable, Iterator, Mapping

from regrasp.core.records import Finding, group_by
from regrasp.core.units import NS_PER_S
from regrasp.deidentify.shares import DECIMALS, UNSEEN, ZONE, MaskedShares, kinds_in_words, percent
from regrasp.profile.privacy import PrivacySettings

KIND = "masked"
ADVICE = " To spare it, set in the profile's [privacy]: "
LARGE_MEAN_SHARE = 0.05
NOTABLE_PART = 0.2
"""A setting is named if it spares at least this part of what is masked."""
SHOWN_BY = {"text": "text", "screen": "screens"}
"""The word of `show` that spares a kind of mask."""
MASKED_LESS_AT_STANDARD = {"head", "screen", "text"}


def large_masks(
    shares: MaskedShares, settings: PrivacySettings, *, is_stream: bool = True
) -> Finding | None:
    """A warning if the share is large in the mean or for a stretch. The user's zones never count.

    A plain file is no stream, so `no_people` does not apply to it.
    """
    by_kind, when = _unasked(shares.by_kind), " on average" if shares.frames > 1 else ""
    start_ns = end_ns = None
    if sum(by_kind.values()) < LARGE_MEAN_SHARE:
        if not (stretch := shares.stretch):
            return None
        by_kind, start_ns, end_ns = _unasked(stretch.by_kind), stretch.start_ns, stretch.end_ns
        when = f" for {(end_ns - start_ns) / NS_PER_S:,.1f} s"
    share = round(sum(by_kind.values()), DECIMALS)
    as_what = kinds_in_words(by_kind) if len(by_kind) > 1 else f"as {next(iter(by_kind))}"
    notable = [kind for kind, own in by_kind.items() if own >= NOTABLE_PART * share]
    ways = [*_ways_to_spare(notable, shares.stream, settings)]
    if is_stream:
        no_people = _toml([*settings.no_people, shares.stream])
        ways.append(f"no_people = {no_people} if it never sees people or anything personal")
    message = f"{percent(share)} of {shares.stream} is masked{when} ({as_what})."
    if ways:
        message += f"{ADVICE}{'; or '.join(ways)}."
    return Finding(KIND, "warning", message, shares.stream, start_ns, end_ns, share)


def by_stream(findings: Iterable[Finding]) -> dict[str | None, list[Finding]]:
    """Those of this kind that the profile has not made a note, the largest share first."""
    own = (found for found in findings if found.kind == KIND and found.severity != "info")
    largest_first = sorted(own, key=lambda found: -(found.value or 0))
    return group_by(largest_first, lambda found: found.stream)


def _unasked(by_kind: Mapping[str, float]) -> dict[str, float]:
    return {kind: share for kind, share in by_kind.items() if kind != ZONE}


def _ways_to_spare(kinds: list[str], stream: str, settings: PrivacySettings) -> Iterator[str]:
    """Each setting is written whole, with what the profile lists already. The mildest is first."""
    personal_text = ['text = "personal"'] if settings.text == "all" else []
    only_faces = ['people = "faces"'] if settings.people == "silhouettes" else []
    if "person" in kinds:
        yield f"{only_faces[0]} to mask only heads"
    if MASKED_LESS_AT_STANDARD.intersection(kinds):
        standard = ['level = "standard"'] if settings.level == "strict" else []
        if milder := [*standard, *only_faces, *personal_text]:
            yield f"{' and '.join(milder)} to mask only faces and personal text"
    if words := [SHOWN_BY[kind] for kind in kinds if kind in SHOWN_BY]:
        shown = [f"show = {_toml([*settings.show, *words])}", *personal_text * ("text" in words)]
        yield f"{' and '.join(shown)} if no camera sees personal {' or '.join(words)}"
    if UNSEEN in kinds:
        registered = f'registered.{_toml(stream)} = ""'
        yield f"{registered} if it does not line up with the camera that gave no frames then"


def _toml(value: str | list[str]) -> str:
    return json.dumps(value, ensure_ascii=False)

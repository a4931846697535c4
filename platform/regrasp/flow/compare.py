"""Compare two models on the episodes that neither saw, and say what differs between them."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

from regrasp.core.errors import UsageError
from regrasp.core.labels.kinds import UNKNOWN_CAUSE
from regrasp.core.labels.truth import FEWEST_LATE_STEPS, LATEST_NS
from regrasp.core.records import Episode
from regrasp.core.software import described
from regrasp.core.units import NS_PER_S, counted
from regrasp.evaluation.paired import (
    FEWEST_CLUSTERS,
    PairedFigure,
    beyond_luck,
    deciding,
    paired_figures,
)
from regrasp.evaluation.protocol import EpisodeResult
from regrasp.evaluation.record import MISSED, NO_CAUSE
from regrasp.evaluation.summary import MEASURES
from regrasp.flow.unseen import LeftOut, LoadedModel, UnseenEpisodes, require_episodes
from regrasp.registry.lookup import find_model
from regrasp.registry.provenance import Registered
from regrasp.releases import diff
from regrasp.releases.diff import Diff, SettingChange
from regrasp.storage.home import Home
from regrasp.storage.release import open_release

CANNOT_TELL = "cannot tell"
NO_FAILURE, CAUGHT, QUIET, FALSE_ALARM = "(no failure)", "(caught)", "(quiet)", "(false alarm)"
Side = Literal["a", "b"]


@dataclass(frozen=True)
class ScoredEpisode:
    episode_id: str
    log: str
    group: str
    release: str
    """The one whose labels judged both models."""


@dataclass(frozen=True)
class Disagreement:
    """A failure to which two models gave other answers, or clean work in which one alarmed."""

    episode_id: str
    log: str
    onset_s: float | None
    """Into the episode."""
    truth: str
    a: str
    b: str
    better: Side | None
    """A wrong cause is better than a miss. None if both named a wrong one."""


@dataclass(frozen=True)
class Changes:
    """From model A to model B."""

    data: Diff
    settings: list[SettingChange]
    code: list[SettingChange]


@dataclass(frozen=True)
class ModelComparison:
    a: str
    b: str
    better: str | None
    """The model that is better beyond luck by some deciding figure, and worse by none."""
    verdict: str
    figures: dict[str, PairedFigure]
    episodes: list[ScoredEpisode]
    left_out: list[LeftOut]
    disagreements: list[Disagreement]
    changes: Changes
    warnings: list[str]


def compare(home: Home, first: str, second: str, pin: str | None = None) -> ModelComparison:
    """On one release, or else on those of both models. Nothing is stored."""
    entries = find_model(home, first), find_model(home, second)
    if entries[0] == entries[1]:
        raise UsageError(f"Both are {entries[0].reference}. `regrasp models` lists the others.")
    release = open_release(home, pin, without_erased=True) if pin else None
    a, b = models = [LoadedModel.of(home, entry) for entry in entries]
    parts = [UnseenEpisodes.of(release, models, only_judged=True)] if release else _of_both(models)
    require_episodes(parts, f"labelled episode that both {a.name} and {b.name} can be scored on")
    of_a, of_b = ([own for part in parts for own in part.results(loaded)] for loaded in models)
    episodes = [(episode, part.release.pin) for part in parts for episode in part.episodes]
    figures = paired_figures(of_a, of_b)
    better, verdict = verdict_of(figures, a.name, b.name, len({own.group for own in of_a}))
    notes = [note for part in parts for note in part.notes]
    return ModelComparison(
        a=a.name,
        b=b.name,
        better=better,
        verdict=verdict,
        figures=figures,
        episodes=[ScoredEpisode(own.episode_id, own.log, own.group, of) for own, of in episodes],
        left_out=[left_out for part in parts for left_out in part.left_out],
        disagreements=[
            found
            for (episode, _), *results in zip(episodes, of_a, of_b, strict=True)
            for found in _disagreements(episode, *results)
        ],
        changes=_changes(a, b),
        warnings=list(dict.fromkeys([*_doubts(models, of_a), *notes])),
    )


def _of_both(models: Sequence[LoadedModel]) -> list[UnseenEpisodes]:
    """The newer release has the say on each recording that it holds. The older adds the others."""
    releases = (loaded.release for loaded in models)
    older, newer = sorted(releases, key=lambda own: (own.manifest.created_at, own.manifest.version))
    first = UnseenEpisodes.of(newer, models, only_judged=True)
    if older.pin == newer.pin:
        return [first]
    is_unreadable = not first.episodes and any(some.is_refusal for some in first.left_out)
    apart_from = None if is_unreadable else newer
    return [first, UnseenEpisodes.of(older, models, only_judged=True, apart_from=apart_from)]


def verdict_of(
    figures: Mapping[str, PairedFigure], a: str, b: str, groups: int
) -> tuple[str | None, str]:
    """The better model if there is one, and the same in words."""
    chosen = {name: figures[name] for name in deciding(figures)}
    gains = {name: figure.difference for name, figure in chosen.items()}
    clear = beyond_luck(gains)

    def quoted(names: Iterable[str]) -> str:
        return ", ".join(f'"{MEASURES[name][0]}"' for name in names)

    winners, leaders, sentences = [], [], []
    for side, model in ("a", a), ("b", b):
        if leads := [name for name, figure in chosen.items() if figure.verdict == side]:
            leaders.append(model)
            if set(leads) & set(clear):
                winners.append(model)
                sentences.append(f"{model} is better by {quoted(leads)}.")
            else:
                luck = "but with several figures tried, that may be luck"
                sentences.append(f"{model} leads by {quoted(leads)}, {luck}.")
    better = winners[0] if len(winners) == len(leaders) == 1 else None
    if not better:
        sentences.insert(0, "Cannot tell which is better.")
    if level := [name for name in chosen if gains[name] and chosen[name].verdict == CANNOT_TELL]:
        sentences.append(f"These episodes do not tell the two apart by {quoted(level)}.")
    if few := [name for name in chosen if not gains[name]]:
        sentences.append(f"There are too few cases for {quoted(few)}.")
    if any(gain and gain.resampled == "episodes" for gain in gains.values()):
        sentences.append(
            f"This holds for the {counted(groups, 'group')} scored. It takes {FEWEST_CLUSTERS} "
            "with such cases to speak for others, such as other days."
        )
    return better, " ".join(sentences)


def _disagreements(episode: Episode, a: EpisodeResult, b: EpisodeResult) -> Iterator[Disagreement]:
    disagreement = partial(Disagreement, episode.episode_id, episode.log)
    for own, other in zip(a.failures, b.failures, strict=True):
        cause, onset_ns = own.failure.cause, own.failure.onset_ns
        # Where the labels give no cause, any alarm is right.
        of_a, of_b = (
            MISSED if not found.alarms else str(found.named_cause) if cause else CAUGHT
            for found in (own, other)
        )
        if of_a != of_b:
            onset_s = None if onset_ns is None else (onset_ns - episode.start_ns) / NS_PER_S
            better = _better(cause or CAUGHT, of_a, of_b)
            yield disagreement(onset_s, cause or NO_CAUSE, of_a, of_b, better)
    for runs in zip(a.executions, b.executions, strict=True):
        of_a, of_b = (FALSE_ALARM if run.alarms else QUIET for run in runs)
        if not runs[0].failure and of_a != of_b:
            yield disagreement(None, NO_FAILURE, of_a, of_b, _better(QUIET, of_a, of_b))


def _better(expected: str, of_a: str, of_b: str) -> Side | None:
    merit_a, merit_b = ((answer == expected) - (answer == MISSED) for answer in (of_a, of_b))
    return "a" if merit_a > merit_b else "b" if merit_b > merit_a else None


def _doubts(models: Sequence[LoadedModel], results: Sequence[EpisodeResult]) -> Iterator[str]:
    causes = Counter(own.failure.cause for result in results for own in result.failures)
    for loaded in models:
        for cause, count in causes.items():
            if cause not in (None, UNKNOWN_CAUSE, *loaded.model.card.failures_by_cause):
                yield (
                    f"{loaded.name} never learned the cause {cause}, so it cannot name it in "
                    f"{count} of these {counted(causes.total(), 'failure')}."
                )
    rates_hz = {round(loaded.model.card.rate_hz, 3) for loaded in models}
    if len(rates_hz) > 1 and min(rates_hz) < FEWEST_LATE_STEPS * NS_PER_S / LATEST_NS:
        yield "The model on the slower grid is given longer to catch a failure: two of its steps."


def _changes(a: LoadedModel, b: LoadedModel) -> Changes:
    """A training may have overridden its release's [model] section."""
    data = diff.compare(a.release, b.release)
    settings = [change for change in data.profile if not change.key.startswith("model.")]
    own = (loaded.model.profile.model.model_dump(mode="json") for loaded in (a, b))
    settings += _differing(*({f"model.{key}": value for key, value in one.items()} for one in own))
    return Changes(data, settings, _code_changes(a.registered, b.registered))


def _code_changes(a: Registered, b: Registered) -> list[SettingChange]:
    def code_of(entry: Registered) -> dict[str, Any]:
        code = {"regrasp": described(entry.software, entry.code_version)}
        if entry.source:
            code["own model"] = f"{entry.source} {entry.source_sha256}"
        code |= {f"plug-in {own.name}": f"{own.origin} {own.sha256}" for own in entry.packages}
        if entry.software and a.software and b.software:
            return code | {"Python": entry.software.python} | entry.software.libraries
        return code | {"Python and libraries": "recorded" if entry.software else "not recorded"}

    return _differing(code_of(a), code_of(b))


def _differing(a: Mapping[str, Any], b: Mapping[str, Any]) -> list[SettingChange]:
    keys = (key for key in {**a, **b} if a.get(key) != b.get(key))
    return [SettingChange(key, a.get(key), b.get(key)) for key in keys]

"""Compare two models on the episodes that neither saw, and say what differs between them."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from regrasp.core.errors import UsageError
from regrasp.core.labels.truth import FEWEST_LATE_STEPS, LATEST_NS
from regrasp.core.records import Episode
from regrasp.core.software import described
from regrasp.core.units import NS_PER_S, counted
from regrasp.evaluation.paired import FEWEST_CLUSTERS, PairedFigure, paired_figures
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
    right: Side | None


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
    """The model that is better by some deciding figure, and worse by none."""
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
    better, verdict = _verdict(figures, {"a": a.name, "b": b.name})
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
        warnings=list(dict.fromkeys([*_doubts(models, of_a, figures), *notes])),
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


def _verdict(
    figures: Mapping[str, PairedFigure], names: Mapping[str, str]
) -> tuple[str | None, str]:
    """It rests on a model's three mistakes: a miss, a wrong cause, a false alarm."""
    deciding = ("caught" if "caught" in figures else "noticed", "named", "false_alarm_share")
    sides = {MEASURES[name][0]: figures[name].verdict for name in deciding if name in figures}

    def figures_of(side: str) -> str:
        return ", ".join(f'"{name}"' for name, better in sides.items() if better == side)

    winners = [side for side in names if side in sides.values()]
    sentences = [f"{names[side]} is better by {figures_of(side)}." for side in winners]
    if not winners:
        sentences.append("Cannot tell which is better.")
    if undecided := figures_of(CANNOT_TELL):
        sentences.append(f"These episodes do not tell the two apart by {undecided}.")
    return names[winners[0]] if len(winners) == 1 else None, " ".join(sentences)


def _disagreements(episode: Episode, a: EpisodeResult, b: EpisodeResult) -> Iterator[Disagreement]:
    about = episode.episode_id, episode.log
    for own, other in zip(a.failures, b.failures, strict=True):
        cause, onset_ns = own.failure.cause, own.failure.onset_ns
        # Where the labels give no cause, any alarm is right.
        answers = [
            MISSED if not found.alarms else str(found.named_cause) if cause else CAUGHT
            for found in (own, other)
        ]
        if answers[0] != answers[1]:
            onset_s = None if onset_ns is None else (onset_ns - episode.start_ns) / NS_PER_S
            yield Disagreement(
                *about, onset_s, cause or NO_CAUSE, *_judged(cause or CAUGHT, answers)
            )
    for runs in zip(a.executions, b.executions, strict=True):
        answers = [FALSE_ALARM if run.alarms else QUIET for run in runs]
        if not runs[0].failure and answers[0] != answers[1]:
            yield Disagreement(*about, None, NO_FAILURE, *_judged(QUIET, answers))


def _judged(expected: str, answers: Sequence[str]) -> tuple[str, str, Side | None]:
    a, b = answers
    return a, b, "a" if a == expected else "b" if b == expected else None


def _doubts(
    models: Sequence[LoadedModel],
    results: Sequence[EpisodeResult],
    figures: Mapping[str, PairedFigure],
) -> Iterator[str]:
    causes = Counter(own.failure.cause for result in results for own in result.failures)
    for loaded in models:
        for cause, count in causes.items():
            if cause and cause not in loaded.model.card.failures_by_cause:
                yield (
                    f"{loaded.name} never learned the cause {cause}, so it cannot name it in "
                    f"{count} of these {counted(causes.total(), 'failure')}."
                )
    if any(figure.resampled == "episodes" for figure in figures.values()):
        groups = counted(len({result.group for result in results}), "group")
        yield (
            f"These episodes are of {groups}. An interval allows for differences between groups "
            f"only if its cases lie in {FEWEST_CLUSTERS}, so on other days the order may differ."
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

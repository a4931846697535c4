"""Score models on the episodes of a release that none of them saw.

`evaluate --on`, `compare` and the gate against the champion all choose their episodes here.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from operator import attrgetter
from typing import get_args

import numpy as np

from regrasp.core.errors import TooLittleDataError, UsageError, list_choices, name_some
from regrasp.core.labels.truth import is_chosen_by_a_model
from regrasp.core.progress import track
from regrasp.core.records import Episode, Example, Split
from regrasp.core.units import counted
from regrasp.evaluation.evaluate import evaluate, score_example
from regrasp.evaluation.protocol import EpisodeResult
from regrasp.evaluation.record import Evaluation
from regrasp.evaluation.seen import Recordings, Seen, episodes_of, seen_in
from regrasp.models.card import never_learned
from regrasp.models.examples import LEARNING_SPLITS, ReleaseExamples, peoples_truth
from regrasp.models.input_requirements import Arrivals, ChannelRequirement
from regrasp.models.interface import BlindSpan
from regrasp.models.model import Model
from regrasp.registry.lookup import open_registry, require_same_files
from regrasp.registry.provenance import Registered
from regrasp.releases.as_stored import converted_in_one
from regrasp.storage.home import Home
from regrasp.storage.release import Release, open_release
from regrasp.storage.tombstones import erasures_affecting

NOT_JUDGED = "No import or review says whether they failed."
IN_CLIPS = "They are in clips, which a model's own alarms chose, so they would bias the scores."
NOT_LABELLED = "They are held out, but no import, review or rule says whether they failed."


@dataclass(frozen=True)
class LoadedModel:
    """A registered model, and the release that it learned from."""

    registered: Registered
    model: Model
    release: Release

    @classmethod
    def of(cls, home: Home, registered: Registered) -> "LoadedModel":
        require_same_files(home, registered)
        release = open_release(home, registered.release, without_erased=True)
        return cls(registered, open_registry(home).load(registered), release)

    @property
    def name(self) -> str:
        return self.registered.reference


@dataclass(frozen=True)
class LeftOut:
    """Some episodes of a release that were not scored, for one reason."""

    release: str
    episodes: int
    why: str
    """It holds nothing of a log, so the record may keep it."""
    is_refusal: bool = False
    """Whether a model cannot read them."""
    example: str | None = None
    """Why it refused the first of them."""

    def __str__(self) -> str:
        head = f"{counted(self.episodes, 'episode')} of {self.release}"
        return f"{head}: {self.why} {self.example or ''}".rstrip()


@dataclass
class UnseenEpisodes:
    """The episodes of one release that can score some models, and what became of the others."""

    release: Release
    examples: ReleaseExamples
    left_out: list[LeftOut] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @classmethod
    def of(
        cls,
        release: Release,
        models: Sequence[LoadedModel],
        *,
        only_judged: bool,
        apart_from: Release | None = None,
    ) -> "UnseenEpisodes":
        """Whatever their split. Those that `apart_from` holds or has quarantined are its own."""
        unseen = cls(release, ReleaseExamples.of(release, get_args(Split)))
        involved = (*(loaded.release for loaded in models), release, apart_from or release)
        releases = {other.pin: other for other in involved}.values()
        recordings = Recordings(releases if len(releases) > 1 else ())
        # Log by log, so that each is held on another grid only once.
        episodes = sorted(unseen.examples.episodes, key=attrgetter("log", "log_id", "start_ns"))
        if apart_from:
            taken = [*episodes_of(apart_from), *episodes_of(apart_from, "quarantined")]
            shared = recordings.shared(episodes, taken, {episode.log_id for episode in taken})
            episodes = [episode for episode in episodes if episode.episode_id not in shared]
        unseen.examples = unseen.examples.only(episodes)
        seen = [(loaded.name, seen_in(release, loaded.release, recordings)) for loaded in models]
        for way in Seen:
            for name, ways in seen:
                unseen._leave_out({key for key in ways if ways[key] is way}, way.value.format(name))
        if only_judged:
            stored = unseen.examples.stored
            clips = {key for key, labels in stored.labels.items() if is_chosen_by_a_model(labels)}
            unseen._leave_out(clips, IN_CLIPS)
            unjudged = (
                episode for episode in stored.episodes if not peoples_truth(stored, episode)
            )
            unseen._leave_out({episode.episode_id for episode in unjudged}, NOT_JUDGED)
        for loaded in models:
            unseen._leave_out_unreadable(loaded)
        if unseen.episodes:
            unseen.notes += _doubts(release, models)
        return unseen

    @property
    def episodes(self) -> tuple[Episode, ...]:
        return self.examples.episodes

    def read_by(self, model: Model) -> ReleaseExamples:
        return self.examples.as_read_by(model, self.release)

    def results(self, loaded: LoadedModel) -> list[EpisodeResult]:
        """One for each judged episode, by the release's labels and its idle phases."""
        idle_phases, examples = self.release.profile.model.idle_phases, self.read_by(loaded.model)
        scored = track(examples, f"Scoring {loaded.name} on {self.release.pin}", len(examples))
        return list(filter(None, (score_example(loaded.model, own, idle_phases) for own in scored)))

    def _leave_out(
        self,
        episode_ids: set[str],
        why: str,
        *,
        is_refusal: bool = False,
        example: str | None = None,
    ) -> None:
        kept = [episode for episode in self.episodes if episode.episode_id not in episode_ids]
        if count := len(self.episodes) - len(kept):
            self.left_out.append(LeftOut(self.release.pin, count, why, is_refusal, example))
            self.examples = self.examples.only(kept)

    def _leave_out_unreadable(self, loaded: LoadedModel) -> None:
        """A log that is new to the model is judged as `predict` judges it."""
        model, release = loaded.model, self.release
        if converted := converted_in_one(model.channels, release, loaded.release):
            why = (
                f"{loaded.name} cannot score them: only one of {loaded.release.pin} and "
                f"{release.pin} has {name_some(converted)} as stored. Give the profile "
                f"as_stored = {str(model.profile.logs.as_stored).lower()} under [logs]."
            )
            self._leave_out({own.episode_id for own in self.episodes}, why, is_refusal=True)
            return
        examples = self.read_by(model)
        known = () if examples.is_regridded else loaded.release.files
        foreign = examples.only(
            [episode for episode in self.episodes if episode.log_id not in known]
        )
        refusals, blind = {}, Counter[str]()
        for log_id, of_log in groupby(foreign, lambda example: example.episode.log_id):
            log = release.log(log_id)
            arrivals_ns = {stream: log.times(stream) for stream in log.streams}
            for example in of_log:
                try:
                    spans = _blind_spans(model, example, arrivals_ns, release)
                except UsageError as error:
                    refusals[example.episode.episode_id] = str(error)
                    continue
                blind.update({span.stream for span in spans})
        why, first = f"{loaded.name} cannot score them.", next(iter(refusals.values()), None)
        self._leave_out(set(refusals), why, is_refusal=True, example=first)
        self.notes += [
            f"{loaded.name} was blind to {stream} for some or all of {counted(count, 'episode')} "
            "that it scored. `regrasp predict` says when and why."
            for stream, count in sorted(blind.items())
        ]
        if examples.is_regridded and self.episodes:
            self.notes.append(
                f"{release.pin} has another grid or other channels, so for {loaded.name} its "
                f"samples were held on that model's own grid, at {model.card.rate_hz:g} Hz."
            )


def _blind_spans(
    model: Model, example: Example, arrivals_ns: Arrivals, release: Release
) -> Sequence[BlindSpan]:
    """Raises UsageError if the model cannot score the episode, or lacks an input throughout."""
    signals, name = example.signals, example.episode.log
    if not len(signals.time_ns):
        raise UsageError(f"{name} has an episode that is shorter than a step of the model.")
    with_values = {signals.channels[at] for at in np.flatnonzero(np.isfinite(signals.last).any(0))}
    # A model of format 1 does not say which channels it can do without.
    needs = model.needs.channels.items()
    needed = (key for key, need in needs if need.presence == 1 or need == ChannelRequirement())
    if absent := [channel for channel in needed if channel not in with_values]:
        raise UsageError(
            f"{name} has no {name_some(absent)}, which the model needs. {release.pin} has: "
            f"{list_choices(absent[0], release.manifest.channels)}."
        )
    return model.needs.check(name, signals, arrivals_ns)


def _doubts(release: Release, models: Sequence[LoadedModel]) -> Iterator[str]:
    home = release.folder.home
    if erasures_affecting(home, release.pin):
        yield f"Some of {release.pin} was erased. The scores are of what is left."
    if failed := release.manifest.failed_checks:
        yield f"{release.pin} failed its checks. {' '.join(failed)}"
    for loaded in models:
        if loaded.release.pin != release.pin and erasures_affecting(home, loaded.release.pin):
            yield (
                f"{loaded.name} was made with data that is now erased. If that was all of some "
                "group, later episodes of the group are taken for unseen."
            )


def require_episodes(parts: Sequence[UnseenEpisodes], what: str) -> None:
    """`what` says which episodes were sought."""
    if not any(part.episodes for part in parts):
        reasons = (f"  {left_out}" for part in parts for left_out in part.left_out)
        way_out = "Record and label logs of a new group, release them, and name that with --on PIN."
        raise TooLittleDataError("\n".join([f"There is no {what}.", *reasons, way_out]))


def evaluate_on(home: Home, registered: Registered, pin: str) -> tuple[Evaluation, UnseenEpisodes]:
    """A model's scores on any release. The baselines learn from what it did. Nothing is stored."""
    release = open_release(home, pin, without_erased=True)
    loaded = LoadedModel.of(home, registered)
    unseen = UnseenEpisodes.of(release, [loaded], only_judged=False)
    require_episodes([unseen], f"episode of {release.pin} that can score {loaded.name}")
    model = loaded.model
    learned = ReleaseExamples.of(loaded.release, LEARNING_SPLITS).as_read_by(model, loaded.release)
    evaluation = evaluate(model, learned, unseen.read_by(model), release.profile.model.idle_phases)
    unlearned = never_learned(evaluation.failures_by_cause, model.card.failures_by_cause)
    judged = filter(None, (evaluation.against_labels, evaluation.against_rules))
    if count := len(unseen.episodes) - sum(scores.episodes for scores in judged):
        unseen.left_out.append(LeftOut(release.pin, count, NOT_LABELLED))
    warnings = (*unlearned, *unseen.notes, *evaluation.warnings)
    return evaluation.model_copy(update={"warnings": warnings}), unseen

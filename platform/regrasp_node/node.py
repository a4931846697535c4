"""The node's core: serialised messages in, events out. It has no thread, clock or transport."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import get_args

from regrasp.core.errors import UsageError, list_choices
from regrasp.core.journal import (
    LONGEST_TEXT,
    Alarmed,
    Blindness,
    Event,
    Judgement,
    ModelLoaded,
    RecoveryChosen,
    Verdict,
    ZoneEntered,
)
from regrasp.core.spelling import same_name
from regrasp.core.units import NS_PER_S
from regrasp.ingest.bags.messages import Topic
from regrasp.ingest.errors import UndecodableError
from regrasp.profile.labels import is_intervention
from regrasp.profile.schema import Profile
from regrasp_node.decoder import Reading
from regrasp_node.observer import Message, Observer
from regrasp_node.reports import RECOVERING, RECOVERY_WORKED, TAKEOVER, RobotReports
from regrasp_node.routes import Routes, absolute
from regrasp_node.served import Export, ServedModel, topics_named_in
from regrasp_node.tallies import Tallies
from regrasp_runtime.alarms import Alarm
from regrasp_runtime.manifest import Identity
from regrasp_runtime.remap import Remap
from regrasp_runtime.responder import CALL_FOR_HELP
from regrasp_runtime.watchdog import streams_of

REPORTS = frozenset({RECOVERING, RECOVERY_WORKED, TAKEOVER})
GRACE_NS = NS_PER_S
"""Publishers are found one after another, so a stream may be missing for this long at the start."""
TALLY_NS = NS_PER_S
LONGEST_WARM_UP_NS = 5 * NS_PER_S
"""A model learned from the starts of logs too, and a rollback should not wait a minute."""
PAUSE_IN_REMINDERS = 1.5
"""An alarm after a longer pause begins a new incident."""


class Node:
    """Serves one model at a time. Times are receive times in nanoseconds, in order."""

    def __init__(
        self,
        exported: str | Path,
        observers: Iterable[Observer] = (),
        *,
        shadow: bool = False,
        remap: Remap | None = None,
        takeover: str | None = None,
        also: Iterable[str] = (),
    ) -> None:
        """`takeover` stands in for the profile's, and `also` has more topics for the observers."""
        self.folder, self.observers, self.shadow = Path(exported), list(observers), shadow
        self._remap, self._takeover, self._also = remap or Remap(), takeover, set(also)
        self.model = ServedModel(Export.read(self.folder))
        self.successor: ServedModel | None = None
        """It runs beside `model`, until it has seen enough to take over."""
        self._predecessor: Export | None = None
        self.reports = RobotReports()
        self.blind = self.model.runtime.blind
        self.overdue = self.model.runtime.overdue
        self.undecodable: dict[str, str] = {}
        """Why the latest message of each such topic could not be decoded."""
        self.received: Counter[str] = Counter()
        self.latest_alarm: Alarmed | None = None
        self.now_ns = 0
        self._tallies = Tallies()
        self._started_ns: int | None = None
        self._warming_since_ns: int | None = None
        self._tally_due_ns = 0
        self._journalled_blind: list[str] = []
        self._has_given_up = self._has_seen = False
        self._targets: set[str] = set()
        self._latest: dict[Topic, tuple[bytes, Reading | None]] = {}
        self._route([self.model])

    @property
    def identity(self) -> Identity:
        return self.model.identity

    @property
    def profile(self) -> Profile:
        return self.model.profile

    @property
    def threshold(self) -> float:
        return self.model.runtime.threshold

    @property
    def causes(self) -> tuple[str, ...]:
        return self.model.runtime.causes

    @property
    def topics(self) -> set[str]:
        """The names to subscribe to. A swap may add some."""
        return self._routes.topics | REPORTS

    def listen_to(self, topics: Iterable[str]) -> None:
        """Hand these to the observers too."""
        self._also.update(topics)
        self._route(self._models)

    def receive(self, topic: Topic, time_ns: int, payload: bytes) -> None:
        time_ns = max(time_ns, self.now_ns)
        self._start(time_ns)
        self._run_steps(time_ns - 1)
        self.now_ns = time_ns
        if topic.name in REPORTS:
            self._take_report(topic, payload)
        elif self._routes.has_remapped_fields(topic):
            whole = self._decode(self.model, topic, payload) or Reading()
            for own, reading, as_json in self._routes.by_field(topic, whole):
                self._take(own, as_json, reading)
        elif renamed := self._routes.renamed(topic):
            self._take(renamed, payload, None)

    def advance(self, time_ns: int) -> None:
        """Let time pass. Every message up to then must have been given."""
        if time_ns < self.now_ns:
            return
        self._start(time_ns)
        self._run_steps(time_ns)
        for model in self._models:
            model.runtime.advance(time_ns)
        self._take_stock(time_ns)

    def judge(
        self,
        judgement: Judgement,
        cause: str | None = None,
        by: str = "",
        about_ns: int | None = None,
    ) -> Verdict:
        """Confirm or reject the latest incident, or say that a failure has just been missed."""
        if judgement not in get_args(Judgement):
            choices = list_choices(judgement, get_args(Judgement))
            raise UsageError(f'"{judgement[:40]}" is no verdict. There are: {choices}.')
        if max(len(cause or ""), len(by)) > LONGEST_TEXT:
            raise UsageError(f"A cause or a name may have at most {LONGEST_TEXT} characters.")
        if self._started_ns is None:
            raise UsageError("The node's clock has not started, so there is nothing to judge.")
        model = self.identity.model
        if judgement != "missed" and about_ns is None:
            if self.latest_alarm is None:
                raise UsageError("There has been no alarm. A failure without one was `missed`.")
            model, about_ns = self.latest_alarm.model, self.latest_alarm.incident_ns
        verdict = Verdict(
            time_ns=self.now_ns,
            model=model,
            judgement=judgement,
            about_ns=self.now_ns if about_ns is None else about_ns,
            cause=None if judgement == "rejected" else (cause or "").strip() or None,
            by=by,
        )
        self._emit([verdict])
        return verdict

    def alert(self, zone: str, what: str) -> None:
        zone, what, model = zone[:LONGEST_TEXT], what[:LONGEST_TEXT], self.identity.model
        self._emit([ZoneEntered(time_ns=self.now_ns, model=model, zone=zone, what=what)])

    def swap(self, successor: str | Path | ServedModel) -> None:
        """Hand over to another model, without a step that neither scores.

        It runs beside the present one until it has had its inputs for some seconds, and no
        recovery is under way. A folder that is refused changes nothing.
        """
        if not isinstance(successor, ServedModel):
            successor = ServedModel(Export.read(Path(successor)))
        successor.runtime.reset(self.model.runtime.next_step_ns)
        for topic, (payload, reading) in self._latest.items():
            # Such a message may never be sent again.
            if topic.name in successor.sparse_inputs or topic.kind == "AudioInfo":
                successor.feed(
                    topic, self.now_ns, reading or self._decode(successor, topic, payload)
                )
        is_present = successor.export.manifest == self.model.export.manifest
        self._route([self.model] if is_present else [self.model, successor])
        self._warming_since_ns = None

    def lacking_for(self, successor: ServedModel) -> list[str]:
        """The streams that it waits for: those that it lacks, and the present model does not."""
        return [stream for stream in successor.runtime.blind if stream not in self.blind]

    def model_before(self) -> Export | None:
        """What a rollback returns to. If a successor has yet to take over, that is the present."""
        return self.model.export if self.successor else self._predecessor

    def forget_the_past(self) -> None:
        """As at the start of another log."""
        for model in self._models:
            model.runtime.reset()
        self._warming_since_ns = None

    def close(self) -> None:
        """Run the step that holds the last message, and close the observers."""
        if self._started_ns is not None:
            self._alarm(self.model.runtime.finish())
            self._take_stock(self.now_ns)
            self._emit([self._tallies.of(self.identity.model, self.now_ns)])
        for observer in self.observers:
            observer.close()

    def _route(self, models: list[ServedModel]) -> None:
        """Serve the first, and warm up any second."""
        known = [*map(absolute, self._also | topics_named_in([self._takeover])), *self._targets]
        known += [topic for model in reversed(models) for topic in model.known_topics]
        self._routes = Routes(self._remap, known)
        # A remapping stays valid when a later model has no use for it.
        self._targets = self._routes.targets
        self._models = models
        self.model, self.successor = models[0], models[1] if models[1:] else None
        interventions = filter(is_intervention, sorted(known))
        self._flag = self._takeover or self.profile.labels.takeover or next(interventions, None)
        self._flag_topics: dict[str, bool] = {}

    def _start(self, time_ns: int) -> None:
        if self._started_ns is None:
            self._started_ns = self.now_ns = time_ns
            self._tallies.pass_time(self.identity.model, time_ns, was_blind=True)
            self._announce()

    def _take(self, topic: Topic, payload: bytes, reading: Reading | None) -> None:
        name, time_ns, served = topic.name, self.now_ns, self.model
        self.received[name] += 1
        self._latest[topic] = payload, reading
        message = Message(topic, time_ns, payload, name in served.sparse_inputs)
        for observer in self.observers:
            observer.message(message)
        is_flag = self._may_hold_the_flag(name)
        for model in self._models:
            own = reading
            is_read = name in model.inputs or topic.kind == "AudioInfo"
            if own is None and (is_read or (is_flag and model is served)):
                own = self._decode(model, topic, payload)
            model.feed(topic, time_ns, own)
            if own and is_flag and model is served and self._flag:
                self._emit(
                    self.reports.takeover(self._flag, name, own, time_ns, self.identity.model)
                )

    def _may_hold_the_flag(self, name: str) -> bool:
        """A bare column's name may be one of any topic that the model reads."""
        if name not in self._flag_topics:
            flag = self._flag or ""
            is_bare = bool(flag) and not {":", "/"} & set(flag) and name in self.model.inputs
            self._flag_topics[name] = is_bare or same_name(flag.partition(":")[0], name)
        return self._flag_topics[name]

    def _take_report(self, topic: Topic, payload: bytes) -> None:
        reading = self._decode(self.model, topic, payload)
        if reading is None:
            return
        time_ns, model = self.now_ns, self.identity.model
        if topic.name == RECOVERING and "data" in reading.texts:
            self._emit(self.reports.recovery(reading.texts["data"], time_ns, model))
        elif topic.name == RECOVERY_WORKED and "data" in reading.numbers:
            self._emit(self.reports.outcome(bool(reading.numbers["data"]), time_ns))
        elif topic.name == TAKEOVER and "data" in reading.numbers:
            self._emit(self.reports.takeover(TAKEOVER, TAKEOVER, reading, time_ns, model))
        else:
            wanted = "String" if topic.name == RECOVERING else "Bool"
            self.undecodable[topic.name] = f"they are no std_msgs/{wanted}"

    def _decode(self, model: ServedModel, topic: Topic, payload: bytes) -> Reading | None:
        try:
            reading = model.decoder.decode(topic, self.now_ns, payload)
        except UndecodableError as error:
            self.undecodable[topic.name] = str(error)
            return None
        if self.undecodable:
            self.undecodable.pop(topic.name, None)
        return reading

    def _run_steps(self, until_ns: int) -> None:
        """One at a time, since a recovery may be due after any."""
        while (step_ns := self.model.runtime.next_step_ns) is not None and step_ns <= until_ns:
            self.now_ns = max(self.now_ns, step_ns)
            self._alarm(self.model.runtime.advance(step_ns))
            self._respond()
            for observer in self.observers:
                observer.score(self.now_ns, self.model.runtime.score)
            if self.successor:
                self.successor.runtime.advance(step_ns)
            self._take_stock(self.now_ns)
        if step_ns is None and until_ns > self.now_ns:
            self.model.runtime.advance(until_ns)
            self._take_stock(until_ns)

    def _alarm(self, alarms: list[Alarm]) -> None:
        for alarm in alarms:
            self.now_ns = max(self.now_ns, alarm.time_ns)
            last, pause_ns = self.latest_alarm, PAUSE_IN_REMINDERS * self.model.runtime.reminder_ns
            if last and (
                last.model != self.identity.model or alarm.time_ns > last.time_ns + pause_ns
            ):
                last = None
            self.latest_alarm = Alarmed(
                time_ns=alarm.time_ns,
                model=self.identity.model,
                incident_ns=last.incident_ns if last else alarm.time_ns,
                score=alarm.score,
                cause=alarm.cause[:LONGEST_TEXT],
                recovery=alarm.recovery and alarm.recovery[:LONGEST_TEXT],
                channels=",".join(alarm.channels),
            )
            self._has_given_up &= last is not None
            self._emit([self.latest_alarm])

    def _respond(self) -> None:
        """It chooses nothing for an operator, and no motion from inputs that have gone stale."""
        is_busy = self.reports.recovering is not None or self.reports.is_taken_over
        self._has_given_up &= not is_busy
        if is_busy and self.successor:
            self.successor.runtime.respond("")
        response = self.model.runtime.respond("" if is_busy else None)
        if response is None or self._has_given_up:
            return
        recovery = CALL_FOR_HELP if self.model.runtime.blind else response.recovery[:LONGEST_TEXT]
        self._has_given_up = recovery == CALL_FOR_HELP
        choice = RecoveryChosen(time_ns=self.now_ns, model=self.identity.model, recovery=recovery)
        self._emit([choice])

    def _take_stock(self, time_ns: int) -> None:
        self.now_ns, model = time_ns, self.identity.model
        self.overdue = self.model.runtime.overdue
        self.blind = streams_of(self.overdue)
        self._has_seen |= not self.blind
        self._tallies.pass_time(model, time_ns, was_blind=bool(self.blind))
        is_starting = time_ns < (self._started_ns or 0) + GRACE_NS
        if self.blind != self._journalled_blind and not is_starting:
            self._journalled_blind = self.blind
            self._emit([Blindness(time_ns=time_ns, model=model, streams=",".join(self.blind))])
        self._emit(self.reports.advance(time_ns, model))
        if self.successor and self._is_ready(self.successor):
            self._emit([self._tallies.of(model, time_ns)])
            self._predecessor = self.model.export
            self._route([self.successor])
            self._announce()
        if time_ns >= self._tally_due_ns:
            self._tally_due_ns = time_ns + TALLY_NS
            self._emit([self._tallies.of(self.identity.model, time_ns)])

    def _is_ready(self, successor: ServedModel) -> bool:
        """A robot at rest gives it nothing to warm up on, so it need only have sent its topics."""
        if self.model.runtime.next_step_ns is None:
            return not self._has_seen or all(self.received[name] for name in successor.needs)
        if self.lacking_for(successor):
            self._warming_since_ns = None
            return False
        if self._warming_since_ns is None:
            self._warming_since_ns = self.now_ns
        is_warm = self.now_ns - self._warming_since_ns >= min(
            successor.runtime.context_ns, LONGEST_WARM_UP_NS
        )
        return is_warm and self.reports.recovering is None

    def _announce(self) -> None:
        loaded = ModelLoaded(
            time_ns=self.now_ns,
            model=self.identity.model,
            release=self.identity.release,
            digest=self.identity.digest,
            export_sha256=self.model.export.manifest.sha256,
            threshold=self.threshold,
            shadow=self.shadow,
        )
        self._emit([loaded])

    def _emit(self, events: Iterable[Event]) -> None:
        for event in events:
            for observer in self.observers:
                observer.event(event)
            if self._tallies.count(event):
                self._emit([self._tallies.of(event.model, event.time_ns)])

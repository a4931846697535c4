"""Put an exported model in service on a simulated robot, through the node that a real one runs.

The node gets serialised messages, and the controller's and the operator's reports on its own
topics. So the simulator's truth reaches the clips only as what the operator did and said.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from regrasp.core.errors import RegraspError, UsageError
from regrasp.core.journal import Alarmed, Event, RecoveryChosen
from regrasp.core.labels.truth import LATEST_NS
from regrasp.core.records import group_by
from regrasp.storage.stored import write_whole
from regrasp_node.node import Node
from regrasp_node.observer import Message, Observer
from regrasp_node.recorder import Recorder, RecorderSettings
from regrasp_node.reports import RECOVERING, RECOVERY_WORKED, TAKEOVER
from regrasp_node.served import Export, ServedModel
from regrasp_sim.branching import remedies_for
from regrasp_sim.bus import Bus, ros2_topic
from regrasp_sim.fitted import fit_for, record_fit, require_same_fit
from regrasp_sim.messages import TYPES, TYPESTORE
from regrasp_sim.operator import Operator, SeenFailure, TakeoverReason
from regrasp_sim.policy import Decision
from regrasp_sim.rollouts import Rollout
from regrasp_sim.runner import Attendant, require_same_robot, rollout
from regrasp_sim.scenarios import load_scenario
from regrasp_sim.seeding import Case, Day
from regrasp_sim.simulate import SERVED_ROBOT
from regrasp_sim.world import World

OPERATOR = "scripted operator"


@dataclass(frozen=True)
class Service:
    """How a robot is served."""

    exported: Path
    attended: bool = True
    """Whether an operator is there. Without one, giving up ends the attempt, and nobody judges."""
    shadow: bool = False


@dataclass(frozen=True)
class ServedAttempt:
    rollout: Rollout
    named: str | None
    """The failure's cause by the last alarm on which the robot could act. None if it had none."""
    false_alarms: int
    """The incidents that no failure explains."""
    took_over: TakeoverReason | None
    clips: Mapping[str, bytes] = field(default_factory=dict)
    """What the node recorded, by the file's name."""


@dataclass(frozen=True)
class ServiceSummary:
    """What the simulator knows of some served attempts. The mappings are by true cause."""

    attempts: int
    failures: Mapping[str, int]
    named: Mapping[str, Mapping[str, int]]
    recovered_alone: Mapping[str, int]
    takeovers: int
    false_alarms: int


Spread = Callable[[Callable[[Case], ServedAttempt], Iterable[Case]], Iterable[ServedAttempt]]


def serve_into(
    out: Path, service: Service, cases: Sequence[Case], spread: Spread = map
) -> ServiceSummary:
    """Serve some attempts of one scenario, and keep the clips of all. `spread` is a map.

    The robot has the fit of the model's profile.
    """
    served, scenario = ServedModel(Export.read(service.exported)), cases[0].scenario
    require_same_robot(scenario, served.runtime.streams, served.runtime.recoveries)
    fit = fit_for(scenario, served.profile)
    cases = [replace(case, fit=fit) for case in cases]
    _prepare_folder(out, cases)
    attempts = []
    for attempt in spread(partial(serve_and_record, service), cases):
        for name, content in attempt.clips.items():
            write_whole(out / name, content)
        attempts.append(replace(attempt, clips={}))
    return _summary(attempts)


def _summary(attempts: Sequence[ServedAttempt]) -> ServiceSummary:
    failed = (attempt for attempt in attempts if attempt.rollout.cause)
    by_cause = sorted(group_by(failed, lambda attempt: str(attempt.rollout.cause)).items())
    return ServiceSummary(
        attempts=len(attempts),
        failures={cause: len(own) for cause, own in by_cause},
        named={
            cause: Counter(attempt.named or "no alarm" for attempt in own)
            for cause, own in by_cause
        },
        recovered_alone={
            cause: sum(attempt.rollout.ended_well and not attempt.took_over for attempt in own)
            for cause, own in by_cause
        },
        takeovers=sum(bool(attempt.took_over) for attempt in attempts),
        false_alarms=sum(attempt.false_alarms for attempt in attempts),
    )


def _prepare_folder(clips: Path, cases: Sequence[Case]) -> None:
    """Two clips of one attempt would look like one robot in two places."""
    try:
        clips.mkdir(parents=True, exist_ok=True)
        require_same_fit(clips, cases[0].fit)
        record_fit(clips, cases[0].fit)
    except OSError as error:
        raise UsageError(f"{clips}: {error.strerror}. Give another folder.") from error
    for day in sorted({Day.of(case).morning for case in cases}):
        if clip := next(clips.glob(f"{SERVED_ROBOT}_{day:%Y%m%d}T*"), None):
            raise UsageError(
                f"{clip}: the week of seed {cases[0].seed} has been served into this folder. "
                "Give another seed or folder."
            )


def serve_and_record(service: Service, case: Case) -> ServedAttempt:
    """A recorder wants a folder to itself, and attempts may run side by side."""
    with TemporaryDirectory() as folder:
        recorder = Recorder(folder, RecorderSettings(robot=SERVED_ROBOT, quiet_share=1))
        attempt = serve(service, case, [recorder])
        if recorder.files.fault:
            raise RegraspError(f"A clip could not be written. {recorder.files.fault}")
        clips = {path.name: path.read_bytes() for path in Path(folder).glob("*.mcap")}
    return replace(attempt, clips=clips)


def serve(service: Service, case: Case, observers: Sequence[Observer] = ()) -> ServedAttempt:
    """One attempt. Each has a robot of its own, and so it is a session of its own."""
    cell = ServedCell(service, case, observers)
    try:
        return cell.finish(rollout(case, cell))
    finally:
        cell.node.close()


class Answers:
    """The node's observer: keeps what it would publish."""

    def __init__(self) -> None:
        self.alarms: list[Alarmed] = []
        self.choices: list[str] = []

    def event(self, event: Event) -> None:
        if isinstance(event, Alarmed):
            self.alarms.append(event)
        elif isinstance(event, RecoveryChosen):
            self.choices.append(event.recovery)

    def message(self, message: Message) -> None: ...

    def score(self, time_ns: int, score: float) -> None: ...

    def close(self) -> None: ...


class ServedCell(Attendant):
    """The node, the controller's link to it, and perhaps an operator."""

    def __init__(self, service: Service, case: Case, observers: Sequence[Observer]) -> None:
        self._service = service
        self._answers = Answers()
        reaction_s = load_scenario(case.scenario).reaction_s
        self._operator = Operator(remedies_for(case), reaction_s) if service.attended else None
        self.node = Node(service.exported, [self._answers, *observers], shadow=service.shadow)
        self._failure: SeenFailure | None = None
        self._recovering: str | None = None
        self._awaits_outcome = False
        self._answered_ns: int | None = None
        self._now_ns = 0

    def decide(self, world: World, bus: Bus, time_ns: int) -> Decision | None:
        self._now_ns, subscribed = time_ns, self.node.topics
        for topic, arrival_ns, payload in bus.serialised(time_ns):
            if topic.name in subscribed:
                self.node.receive(topic, arrival_ns, payload)
        self._report(world.recovering)
        self.node.advance(time_ns)
        if world.failure:
            self._failure = self._failure or SeenFailure(world.failure, time_ns, time_ns)
        if self._failure and (world.failure or world.recovering):
            self._failure.last_seen_ns = time_ns
        recovery = self._choose(world)
        if recovery and self._failure and self._answered_ns is None:
            self._answered_ns = time_ns
        return Decision(recovery) if recovery else None

    def finish(self, attempt: Rollout) -> ServedAttempt:
        """As in the simulated logs, a recovery has worked if the attempt then succeeded."""
        self._report(None)
        self._report_outcome(attempt.ended_well)
        failure, operator = self._failure, self._operator
        by_incident = group_by(self._answers.alarms, lambda alarm: alarm.incident_ns).values()
        incidents = [[alarm.time_ns for alarm in alarms] for alarms in by_incident]
        if operator and operator.has_control:
            self._publish(TAKEOVER, "Bool", False)
        for verdict in operator.verdicts(failure, incidents) if operator else ():
            self.node.judge(verdict.judgement, verdict.cause, OPERATOR, verdict.about_ns)
        false = [own for own in incidents if not (failure and any(map(failure.explains, own)))]
        took_over = operator.took_over if operator else None
        return ServedAttempt(attempt, self._named(), len(false), took_over)

    def _choose(self, world: World) -> str | None:
        """The model's newest choice, unless it is in shadow or the operator has control."""
        choices, operator = self._answers.choices, self._operator
        choice = choices[-1] if choices and not self._service.shadow else None
        choices.clear()
        if operator is None:
            return choice
        had_control, recovery = operator.has_control, operator.watch(world, choice)
        if operator.has_control != had_control:
            self._publish(TAKEOVER, "Bool", operator.has_control)
        return recovery

    def _report(self, recovering: str | None) -> None:
        """Say what the controller is carrying out. A recovery that another follows has failed."""
        if recovering == self._recovering:
            return
        if self._recovering:
            self._publish(RECOVERING, "String", "")
        if recovering:
            self._report_outcome(worked=False)
            self._publish(RECOVERING, "String", recovering)
            self._awaits_outcome = True
        self._recovering = recovering

    def _report_outcome(self, worked: bool) -> None:
        if self._awaits_outcome:
            self._publish(RECOVERY_WORKED, "Bool", worked)
            self._awaits_outcome = False

    def _publish(self, name: str, kind: str, value: str | bool) -> None:
        message = TYPES[kind](value)
        payload = bytes(TYPESTORE.serialize_cdr(message, message.__msgtype__))
        self.node.receive(ros2_topic(name, message.__msgtype__), self._now_ns, payload)

    def _named(self) -> str | None:
        if (failure := self._failure) is None:
            return None
        until_ns = min(failure.onset_ns + LATEST_NS, self._answered_ns or self._now_ns)
        alarms = [alarm for alarm in self._answers.alarms if failure.explains(alarm.time_ns)]
        return next((alarm.cause for alarm in alarms[::-1] if alarm.time_ns <= until_ns), None)

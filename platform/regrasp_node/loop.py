"""Runs a node on a transport: one queue of messages with their receive times, and one thread."""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import Future, wait
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar, cast

from regrasp.core.errors import RegraspError, UsageError
from regrasp.core.journal import NAMESPACE, Judgement
from regrasp.core.units import NS_PER_S
from regrasp.ingest.bags.messages import Topic
from regrasp.ingest.errors import UndecodableError
from regrasp_node.clip_files import BYTES_AROUND_A_MESSAGE
from regrasp_node.clock import CLOCK, SimulatedClock, WallClock
from regrasp_node.health import Health, health_of
from regrasp_node.loader import Loader
from regrasp_node.node import GRACE_NS, Node
from regrasp_node.publisher import Publisher
from regrasp_node.recorder import Recorder
from regrasp_node.served import ServedModel
from regrasp_node.transport import Transport
from regrasp_node.wording import about_verdict

Result = TypeVar("Result")
MOST_QUEUED_BYTES = 256 << 20
LARGE_MESSAGE = 1 << 16
"""Larger ones may fill only half of the queue, so that pictures never crowd out a force."""
HEALTH_S, LONGEST_WAIT_S, TROUBLE_SHOWN_S, ANSWER_S = 1.0, 0.1, 10.0, 5.0
LATE_NS, TOO_LATE_FOR_PICTURES_NS, TOO_LATE_NS = NS_PER_S // 2, 2 * NS_PER_S, 10 * NS_PER_S
"""How far the model may fall behind the wall's clock. A replay's messages all wait their turn."""
RETELL_S = 5.0
LOSSES = {
    "lost": "Messages were lost on their way to the node.",
    "dropped": "Messages were dropped before the model saw them.",
    "unrecorded": "Messages are missing from the clips, as the disk is slow or full.",
}
JUDGEMENTS = {"confirm": "confirmed", "reject": "rejected", "missed": "missed"}


@dataclass(frozen=True)
class _Call:
    work: Callable[[Node], Any]
    answer: Future[Any]


class Loop:
    """A message gets its time as it arrives, so a slow step delays alarms and changes none."""

    def __init__(
        self,
        node: Node,
        transport: Transport,
        *,
        sim_time: bool = False,
        robot: str = "",
        reviewer: str = "",
        say: Callable[[str], object] = lambda _: None,
        warnings: Callable[[], Iterable[str]] = tuple,
    ) -> None:
        """`say` is told of each change of health, in which `warnings` have their part."""
        self.node, self._transport, self._reviewer = node, transport, reviewer
        self._say, self._warnings = say, warnings
        self._clock = SimulatedClock() if sim_time else WallClock()
        self._recorder = next((own for own in node.observers if isinstance(own, Recorder)), None)
        self._publisher: Publisher | None = None
        if not node.shadow:
            self._publisher = Publisher(transport, robot)
            node.observers.insert(0, self._publisher)
        self._prefix = f"{NAMESPACE}shadow/" if node.shadow else NAMESPACE
        self._loader = Loader(node.folder, node.model.export, self._swap)
        self._ready = threading.Condition(threading.Lock())
        self._queue: deque[tuple[Topic, int, bytes] | _Call] = deque()
        self._before_the_clock: dict[Topic, bytes] = {}
        self._queued_bytes = self._taken_bytes = self._reached_ns = self.dropped = 0
        self._is_stopping = self._is_over = False
        self._subscribed: set[str] = set()
        self._troubles: dict[str, float] = {}
        self._counts: dict[str, object] = {}
        self._started_s, self._health_due_s = time.monotonic(), 0.0
        self._told, self._retell_s = "", 0.0
        self._blind_told = node.blind

    def run(self) -> None:
        """Serve until `stop`. What had arrived by then is scored and recorded."""
        self._loader.start()
        try:
            self._offer_services()
            self._subscribe()
            while self._turn():
                pass
        finally:
            with self._ready:
                self._is_over = True
                for call in (item for item in self._queue if isinstance(item, _Call)):
                    call.answer.cancel()
            self._loader.stop()
            self.node.close()
            self._transport.close()

    def stop(self) -> None:
        """It takes no lock, so a signal's handler may call it."""
        self._is_stopping = True

    def call(self, work: Callable[[Node], Result]) -> Future[Result]:
        """Do something with the node in its own thread, after the messages that wait."""
        call = _Call(work, Future())
        with self._ready:
            self._queue.append(call) if not self._is_over else call.answer.cancel()
            self._ready.notify()
        return call.answer

    def deliver(self, topic: Topic, payload: bytes) -> None:
        with self._ready:
            if topic.name == CLOCK and isinstance(self._clock, SimulatedClock):
                self._tick(self._clock, topic, payload)
            elif (time_ns := self._clock.now_ns()) is None or self._must_wait(topic):
                self._before_the_clock[topic] = payload
            elif self._is_full_for(payload, time_ns):
                self.dropped += 1
            else:
                self._enqueue(topic, time_ns, payload)

    def _must_wait(self, topic: Topic) -> bool:
        """No step runs while the clock stands, so only each sensor's latest message is kept."""
        return self._clock.has_stopped and not topic.name.startswith(NAMESPACE)

    def _is_full_for(self, payload: bytes, time_ns: int) -> bool:
        is_large = len(payload) > LARGE_MESSAGE
        most_lag_ns = TOO_LATE_FOR_PICTURES_NS if is_large else TOO_LATE_NS
        if isinstance(self._clock, WallClock) and self._lag_ns(time_ns) > most_lag_ns:
            return True
        return (self._queued_bytes - self._taken_bytes) * (1 + is_large) > MOST_QUEUED_BYTES

    def _lag_ns(self, now_ns: int) -> int:
        """For how long the oldest message in the queue has waited, or a little more."""
        return now_ns - self._reached_ns if self._queued_bytes > self._taken_bytes else 0

    def _enqueue(self, topic: Topic, time_ns: int, payload: bytes) -> None:
        if self._queued_bytes == self._taken_bytes:
            self._reached_ns = time_ns
        self._queue.append((topic, time_ns, payload))
        self._queued_bytes += len(payload) + BYTES_AROUND_A_MESSAGE
        self._ready.notify()

    def _tick(self, clock: SimulatedClock, topic: Topic, payload: bytes) -> None:
        restarts = clock.restarts
        clock.tick(topic, payload)
        if clock.restarts > restarts:
            self._queue.append(_Call(Node.forget_the_past, Future()))
        if (time_ns := clock.now_ns()) is not None and not clock.has_stopped:
            for early in list(self._before_the_clock):
                self._enqueue(early, time_ns, self._before_the_clock.pop(early))
            self._ready.notify()

    def _turn(self) -> bool:
        """The clock is read under the queue's lock, so no earlier message can still be to come."""
        with self._ready:
            if not self._queue and not self._is_stopping:
                self._ready.wait(self._wait_s())
            is_last, items, now_ns = self._is_stopping, self._queue, self._clock.now_ns()
            self._queue = deque()
        while items:
            self._take(items.popleft())
            if time.monotonic() >= self._health_due_s:
                self._report_health()
        step_ns = self.node.model.runtime.next_step_ns
        if now_ns is not None and (step_ns is None or step_ns < now_ns):
            self.node.advance(now_ns - 1)
        if time.monotonic() >= self._health_due_s or self.node.blind != self._blind_told:
            self._report_health()
        return not is_last

    def _wait_s(self) -> float:
        step_ns, now_ns = self.node.model.runtime.next_step_ns, self._clock.now_ns()
        if step_ns is None or now_ns is None or isinstance(self._clock, SimulatedClock):
            return LONGEST_WAIT_S
        return min((step_ns + 1 - now_ns) / NS_PER_S, LONGEST_WAIT_S)

    def _take(self, item: tuple[Topic, int, bytes] | _Call) -> None:
        if isinstance(item, _Call):
            try:
                if item.answer.set_running_or_notify_cancel():
                    item.answer.set_result(item.work(self.node))
            except RegraspError as error:
                item.answer.set_exception(error)
            self._subscribe()
            return
        topic, time_ns, payload = item
        self._reached_ns = time_ns
        self._taken_bytes += len(payload) + BYTES_AROUND_A_MESSAGE
        if topic.name == f"{self._prefix}verdict":
            self._take_verdict(topic, payload)
        else:
            self.node.receive(topic, time_ns, payload)

    def _take_verdict(self, topic: Topic, payload: bytes) -> None:
        try:
            text = self.node.model.decoder.decode(topic, 0, payload).texts.get("data", "")
            word, _, cause = text.strip().partition(" ")
            judgement = JUDGEMENTS.get(word.lower(), word.lower())
            self._judge(cast(Judgement, judgement), cause, self.node)
        except (UsageError, UndecodableError) as error:
            self._note_trouble(f"A verdict was not taken: {error}")

    def _judge(self, judgement: Judgement, cause: str | None, node: Node) -> str:
        if not self._recorder:
            raise UsageError("This node records nothing, so a verdict would be lost.")
        return about_verdict(node.judge(judgement, cause, self._reviewer))

    def _swap(self, model: ServedModel) -> None:
        self._answer(lambda node: node.swap(model))

    def _answer(self, work: Callable[[Node], Result]) -> Result:
        wait([answer := self.call(work)], ANSWER_S)
        if answer.cancel():
            raise RegraspError("The node is behind or stopping, and has not done it. Try again.")
        return answer.result()

    def _offer_services(self) -> None:
        services: dict[str, Callable[[], str]] = {
            name: partial(self._answer, partial(self._judge, cast(Judgement, judgement), None))
            for name, judgement in JUDGEMENTS.items()
        }
        services["reload"] = self._loader.reload
        services["rollback"] = lambda: self._loader.roll_back(self._answer(Node.model_before))
        for name, work in services.items():
            self._transport.serve(self._prefix + name, partial(_as_trigger, work))

    def _subscribe(self) -> None:
        wanted = {*self.node.topics, f"{self._prefix}verdict"}
        wanted |= {CLOCK} if isinstance(self._clock, SimulatedClock) else set()
        if added := wanted - self._subscribed:
            self._subscribed |= added
            self._transport.subscribe(sorted(added), self.deliver)

    def _note_trouble(self, trouble: str) -> None:
        self._troubles[trouble] = time.monotonic()

    def _report_health(self) -> None:
        now_s = time.monotonic()
        self._health_due_s, self._blind_told = now_s + HEALTH_S, self.node.blind
        self._subscribe()
        health = self._health(now_s)
        if self._publisher:
            self._publisher.health(self.node.now_ns, health)
        is_starting = health.level and now_s - self._started_s < GRACE_NS / NS_PER_S
        if health.message != self._told and not is_starting and now_s >= self._retell_s:
            self._told, self._retell_s = health.message, now_s + RETELL_S
            self._say(health.message)

    def _health(self, now_s: float) -> Health:
        now_ns, files = self._clock.now_ns(), self._recorder.files if self._recorder else None
        counts: dict[str, object] = {"dropped": self.dropped, "lost": self._transport.lost()}
        if self._recorder and self._recorder.short_ring_s is not None:
            counts["ring_s"] = f"{self._recorder.short_ring_s:.1f}"
        if files:
            counts |= {"unrecorded": files.lost_messages, "clips_deleted": files.deleted_clips}
        for key, trouble in LOSSES.items():
            if counts.get(key, 0) != self._counts.get(key, 0):
                self._note_trouble(trouble)
        self._counts = counts
        if now_ns and self._lag_ns(now_ns) > LATE_NS:
            self._note_trouble("The model cannot keep up, so its alarms come late.")
        self._troubles = {
            trouble: at_s
            for trouble, at_s in self._troubles.items()
            if now_s - at_s < TROUBLE_SHOWN_S
        }
        warnings = [*self._troubles, *self._warnings(), *filter(None, [self._loader.refusal])]
        errors = [f"Nothing is scored, as {CLOCK} does not run."] if self._clock.has_stopped else []
        return health_of(self.node, warnings, counts, errors)


def _as_trigger(work: Callable[[], str]) -> tuple[bool, str]:
    try:
        return True, work()
    except RegraspError as error:
        return False, str(error)

"""What is read from journals, and pieced together across a session's clips."""

import pytest

from regrasp.core.journal import EVENT
from regrasp.core.records import Log
from regrasp.ingest.journal.reading import scrub_events
from regrasp.label.service.sessions import sessions_of
from regrasp.privacy.scrub import Stated
from regrasp.profile.privacy import PrivacySettings
from tests.feedback import clips
from tests.feedback.clips import event, seconds


def typed(span_s, events, **stated):
    return [EVENT.validate_python(own) for own in clips.journal(span_s, events, **stated)]


def session_of(*journals):
    [session] = sessions_of({str(place): typed(*own) for place, own in enumerate(journals)})
    return session


def stored(events, **privacy):
    log = Log("clip", "mcap", {}, {}, {})
    return scrub_events(events, log, PrivacySettings(**privacy), b"key", Stated())


def test_a_lost_clip_stretches_no_takeover():
    session = session_of(
        ((0, 25), clips.takeover(10, 15)),
        ((7200, 7230), [event("takeover", 7220, on=False)]),
        ((8000, 8030), [event("takeover", 8020, on=True)]),
    )
    spans_s = [tuple(map(seconds, span)) for span in session.takeovers]
    assert spans_s == [(10, 15), (7200, 7220), (8020, 8030)]


def test_a_recovery_that_the_operator_makes_is_not_failed_by_their_takeover():
    events = [*clips.recovery(10, 12, worked=True), *clips.takeover(10, 12)]
    assert [tried.worked for tried in session_of(((0, 25), events)).recoveries] == [True]


def test_each_of_a_long_sessions_recoveries_ends_with_its_own_clip():
    starts_s = range(0, 200_000, 100)
    began = ((at, event("recovery_began", at + 5, recovery="wait")) for at in starts_s)
    session = session_of(*(((at, at + 30), [own]) for at, own in began))
    assert [seconds(tried.ended_ns) - 30 for tried in session.recoveries] == list(starts_s)


@pytest.mark.parametrize(
    ("host", "name"), [("janes-macbook-pro", "jane"), ("johnsmith-pc", "john")]
)
def test_a_computer_that_is_named_after_its_owner_names_nobody(host, name):
    events = typed((0, 1), [], robot=host)
    assert name not in stored(events)[0].robot
    assert stored(events, keep=["robot"])[0].robot == host


@pytest.mark.parametrize("by", ["no one", " ", "n/a"])
def test_a_verdict_that_nobody_signed_is_by_nobody(by):
    events = typed((0, 1), [{**clips.verdict(1, "missed", 1), "by": by}])
    assert stored(events)[2].by == ""

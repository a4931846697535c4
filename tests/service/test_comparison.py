"""The figures of the models in service, from journals whose answers are known."""

from dataclasses import replace

import pytest
from scipy.stats import chi2

from regrasp.core.journal import EVENT
from regrasp.label.service.incidents import JudgedIncident
from regrasp.label.service.sessions import sessions_of
from regrasp_fleet.service.comparison import compare_service
from regrasp_fleet.service.page import figure, render_service
from tests.feedback.clips import MODEL, alarm, event, ns, recovery, takeover

HOUR_S, DAY_S = 3600, 24 * 3600
MIDNIGHT_S = -(ns(0) // 10**9) % DAY_S


def tally(at_s, served_s, blind_s=0, **stated):
    counts = {"incidents": 0, "takeovers": 0, "recoveries": 0} | stated
    return event("tally", at_s, served_s=served_s, blind_s=blind_s, **counts)


def loaded(at_s, model=MODEL, shadow=False, digest="d1"):
    identity = {"model": model, "release": "maria@1", "digest": digest, "export_sha256": "e"}
    return event("model", at_s, threshold=0.5, shadow=shadow, **identity)


def clip(at_s, *events, session="one", robot="line-2", **model):
    began = event("clip", at_s, session=session, robot=robot, reason="alarm")
    first = loaded(at_s, **model)
    return list(map(EVENT.validate_python, [began | {"model": first["model"]}, first, *events]))


def compared(*clips, verdicts=None):
    """`verdicts` has a status for some incidents, by their time."""
    sessions = sessions_of({str(place): own for place, own in enumerate(clips)})
    statuses = {ns(at_s): status for at_s, status in (verdicts or {}).items()}
    incidents = [
        JudgedIncident(own.model, session.robot, session.name, "unjudged", own.start_ns, own.end_ns)
        for session in sessions
        for own in session.incidents
    ]
    judged = [replace(own, status=statuses.get(own.start_ns, own.status)) for own in incidents]
    return compare_service(sessions, judged)


def test_rates_rest_on_the_hours_that_the_node_counted_and_not_on_the_clips():
    first = clip(100, alarm(120), alarm(122, 120), tally(130, 130, incidents=1))
    last = clip(3 * HOUR_S - 30, tally(3 * HOUR_S, 2 * HOUR_S, HOUR_S, incidents=1))
    found = compared(first, last, last, verdicts={120: "confirmed"})
    [row] = found.models
    assert (row.served_h, row.blind_h) == pytest.approx((2, 1))
    assert row.per_hour["alarms"].value == row.per_hour["confirmed"].value == pytest.approx(0.5)
    assert row.per_hour["missed"].high == pytest.approx(chi2.ppf(0.975, 2) / 2 / 2, rel=0.05)
    [note] = found.notes
    assert "33% of the time" in note


def test_alarms_that_are_lost_or_unjudged_count_and_might_all_be_false():
    events = alarm(3000), alarm(3020), tally(HOUR_S, HOUR_S, incidents=30, takeovers=4)
    found = compared(clip(2990, *events), verdicts={3000: "confirmed"})
    [row] = found.models
    assert (row.counts["alarms"], row.counts["takeovers"], row.unjudged, row.lost) == (30, 4, 1, 28)
    assert row.per_hour["false"].value == 0
    assert row.per_hour["false"].high > 29
    assert "No verdict has come for 1 alarm." in found.notes[0]
    assert "28 alarms that no clip here holds" in found.notes[1]


def test_each_model_mode_and_release_has_its_own_row_and_its_own_hours():
    newer = {"model": "maria/10"}
    swap = [tally(600, 600), loaded(600, **newer), alarm(610) | newer]
    swapped = clip(590, *swap, tally(1800, 600), tally(1800, 1200, incidents=1) | newer)
    shadow = clip(0, tally(900, 900) | newer, session="two", shadow=True, **newer)
    other_home = clip(0, tally(300, 300), session="three", robot="line-3", digest="d2")
    found = compared(swapped, shadow, other_home)
    assert [
        (row.model, row.shadow, row.digest, round(row.served_h * HOUR_S), row.counts["alarms"])
        for row in found.models
    ] == [
        ("maria/10", False, "d1", 1200, 1),
        (MODEL, False, "d1", 600, 0),
        (MODEL, False, "d2", 300, 0),
        ("maria/10", True, "d1", 900, 0),
    ]
    assert [(row.robot, row.model, row.last_heard_ns) for row in found.robots] == [
        ("line-3", MODEL, ns(300)),
        ("line-2", "maria/10", ns(900)),
        ("line-2", "maria/10", ns(1800)),
    ]


def test_a_session_across_midnight_gives_each_day_its_hours_and_alarms():
    end_s, alarm_s = MIDNIGHT_S + 3 * HOUR_S, MIDNIGHT_S - 5
    at_night = clip(alarm_s - 20, alarm(alarm_s), tally(MIDNIGHT_S + 5, HOUR_S + 5, incidents=1))
    days = compared(at_night, clip(end_s, tally(end_s, 4 * HOUR_S, incidents=1))).by_day
    assert [row.served_h for row in days] == pytest.approx([3, 1])
    assert [row.counts["alarms"] for row in days] == [0, 1]


def test_a_recovery_is_the_models_only_if_it_chose_it_and_was_obeyed():
    chosen = [event("choice", 10, recovery="back_off"), *recovery(10.1, 11, worked=True)]
    by_hand = [*takeover(30, 40), *recovery(31, 33, worked=False), *recovery(60, 61)]
    shadow = clip(0, *chosen, session="two", shadow=True)
    rows = compared(clip(0, *chosen, *by_hand), shadow).recoveries
    assert [(row.shadow, row.chosen_by, row.tried, row.worked, row.failed) for row in rows] == [
        (False, "model", 1, 1, 0),
        (False, "operator", 1, 0, 1),
        (False, "controller", 1, 0, 0),
        (True, "controller", 1, 1, 0),
    ]


def test_a_clip_that_was_cut_before_its_tally_gives_no_rate_and_says_why():
    found = compared(clip(0, alarm(20)))
    assert found.models[0].per_hour["alarms"] is None
    assert "cut short" in found.notes[-1]
    assert "no time served" in render_service("cell", found)


def test_a_robots_text_stays_text_and_a_wild_tally_or_clock_breaks_nothing():
    since_boot_s = 50 - ns(0) // 10**9
    wild = tally(since_boot_s, 1e15), tally(since_boot_s + 1, -5)
    page = render_service("cell", compared(clip(since_boot_s, *wild, robot="<script>")))
    assert "<script>" not in page
    assert "&lt;script&gt;" in page
    assert "its clock tells no date" in page


def test_without_clips_the_page_says_how_to_get_them():
    assert "No model has reported" in render_service("cell", compared())


@pytest.mark.parametrize(
    ("rate", "text"), [(0, "0"), (0.00123, "0.0012"), (9.97, "10"), (100, "100"), (1234.5, "1,234")]
)
def test_a_rate_is_written_without_an_exponent(rate, text):
    assert figure(rate) == text

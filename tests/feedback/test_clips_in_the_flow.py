"""A node's clips are dropped beside a cell's tables, and the profile stays as it is."""

import csv
from pathlib import Path

import pytest

import regrasp
from regrasp.core.labels.kinds import USUAL_WORDS
from regrasp.engine.results import Results
from regrasp.engine.run import Run
from regrasp.label.in_force import CurrentEpisodes
from regrasp.label.service.incidents import incidents_in
from regrasp.privacy.stand_ins import pseudonym
from regrasp.review.tasks import LabelingConfig
from regrasp.storage import record
from regrasp.storage.home import Home
from tests.engine.driving import released
from tests.feedback import clips
from tests.feedback.clips import DIGEST, ENGINEER, MODEL, seconds
from tests.shell import answer

pytestmark = pytest.mark.slow


def folder():
    return Home.at().folder("cell")


def engineer():
    return pseudonym(ENGINEER, Home.at().secret())


def said(pin, log, *kinds):
    rows = regrasp.dataset(pin).labels.to_pylist()
    return [
        (row["kind"], row["value"], seconds(row["start_ns"]), seconds(row["end_ns"]), row["source"])
        for row in rows
        if row["log"] == log and row["kind"] in kinds
    ]


def statuses():
    return [(seconds(own.start_ns), own.status) for own in incidents_in(Results(folder()))]


def asked(sql, where="cell"):
    return answer("query", sql, "--in", where)["rows"]


def test_clips_are_ordinary_logs_that_train_and_move_no_other(served):
    before, after = (regrasp.dataset(pin) for pin in ("cell@1", "cell@2"))
    episodes = after.episodes.to_pylist()
    assert [row for row in episodes if row["log"].endswith(".csv")] == before.episodes.to_pylist()
    of_clips = [row for row in episodes if row["log"].endswith(".mcap")]
    assert {(row["group"], row["split"]) for row in of_clips} == {("line-2-2026-01-11", "train")}
    spans = [(seconds(row["start_ns"]), seconds(row["end_ns"])) for row in of_clips]
    around_the_blind_spell, shorter_than_min_s = [(400, 414.95), (420, 439.95)], (500, 501.95)
    assert spans[3:] == [*around_the_blind_spell, shorter_than_min_s]
    assert {row["stream"] for row in asked("SELECT stream FROM streams")} == {"table"}
    assert {row["kind"] for row in asked("SELECT kind FROM findings")} == {"cut_out", "gap"}
    assert Results(folder()).refusals() == []
    sites = {row["value"] for row in after.labels.to_pylist() if row["kind"] == "site"}
    assert sites == {"cell"}


def test_the_journal_gives_labels_with_their_source_and_an_alarm_is_no_failure(served):
    kinds = "alarm", "verdict", "failure", "recovery", "recovery_outcome", "takeover"
    assert said("cell@2", served.names["three incidents"], *kinds) == [
        ("alarm", "drop", 10.3, 12.3, "model"),
        ("failure", "jam", 10.3, 10.3, "review"),
        ("verdict", "confirmed", 10.3, 12.3, "review"),
        ("recovery", "back_off", 11, 13, "import"),
        ("recovery_outcome", "success", 13, 13, "import"),
        ("alarm", "drop", 25, 25, "model"),
        ("verdict", "rejected", 25, 25, "review"),
        ("alarm", "drop", 45, 45, "model"),
        ("recovery", "back_off", 45.5, 47, "import"),
    ]
    assert said("cell@2", served.names["takeover"], *kinds[2:]) == [
        ("failure", "unknown", 110.2, 110.2, "review"),
        ("recovery", "back_off", 111, 114, "import"),
        ("takeover", "operator", 113, 118, "import"),
        ("recovery_outcome", "failure", 114, 114, "import"),
    ]
    # The load was dropped at 315 s, and the key pressed at 318 s.
    assert said("cell@2", served.names["missed"], "failure") == [
        ("failure", "sag", 315, 315, "review")
    ]
    [row] = asked(f"SELECT cause FROM episodes WHERE log = '{served.names['short']}'")
    assert row == {"cause": "unlabelled"}


def test_the_events_are_in_the_lake_with_the_models_name_and_without_the_engineers(served):
    rows = asked('SELECT DISTINCT model, digest, "by" FROM service_events', "cell@2")
    assert {row["model"] for row in rows} == {MODEL}
    assert {row["digest"] for row in rows} == {None, DIGEST}
    assert {row["by"] for row in rows} == {None, engineer()}
    files = (path for path in served.home.rglob("*") if path.is_file())
    assert not [path for path in files if ENGINEER.encode() in path.read_bytes()]


def test_a_verdict_is_a_review_in_the_history_the_diff_and_the_record(served):
    history = answer("history", served.names["takeover"])
    [failure] = [change for change in history["changes"] if change["kind"] == "failure"]
    [alarm] = [change for change in history["changes"] if change["kind"] == "alarm"]
    assert (failure["source"], failure["by"]) == ("review", engineer())
    assert (alarm["source"], alarm["by"]) == ("model", MODEL)
    assert [review["via"] for review in history["reviews"]] == ["the node's journal"]
    changes = answer("dataset", "diff", "cell@1", "cell@2")["labels"]
    failures = {own["after"]: own["why"] for own in changes if own["what"] == "failure"}
    assert [label.split()[0] for label in failures] == ["jam", "unknown", "sag"]
    assert all(engineer() in why for why in failures.values())
    assert [entry.by for entry in record.entries(Home.at(), "review")] == [engineer()] * 5


def test_unjudged_alarms_are_reviewed_first_and_that_review_overrules_the_robots(served):
    at_first = [(10.3, "confirmed"), (25, "false"), (45, "unjudged"), (110.2, "confirmed")]
    assert statuses() == [*at_first, (318, "missed"), (501, "unjudged")]
    sent = answer("review", "push", "cell", "--episodes", 3)["episodes"]
    log, short = served.names["three incidents"], served.names["short"]
    assert {one["log"]: one["alarms"] for one in sent[:2]} == {log: 1, short: 1}
    sheet = Path("cell-review.csv")
    rows = list(csv.reader(sheet.read_text("utf-8-sig").splitlines()))
    notices = [row[1] for row in rows if f"alarm of {MODEL} awaits a verdict" in row[4]]
    assert sorted(notices) == ["1.00", "45.00"]
    kept = [row for row in rows if row[0] in ("log", log, short) and row[3] != "failure"]
    added = [[log, "34", "35", "failure", "drop"], [log, "44.8", "", "failure", "jam"]]
    with sheet.open("w", newline="") as file:
        csv.writer(file).writerows([*kept, *added])
    answer("review", "pull", "cell", "--by", "shift lead")
    assert released(served.logs, served.home) == "cell@3"
    assert statuses() == [
        *[(10.3, "false"), (25, "false"), (34, "missed"), (45, "confirmed")],
        *[(110.2, "confirmed"), (318, "missed"), (501, "false")],
    ]
    assert [label[1:3] for label in said("cell@3", log, "failure", "verdict")] == [
        ("drop", 34),
        ("jam", 44.8),
    ]
    assert len(record.entries(Home.at(), "review")) == 5 + 2
    assert not any(one["alarms"] for one in answer("review", "push", "--csv", "b.csv")["episodes"])


def test_label_studio_tells_of_an_alarm_without_drawing_it_as_a_failure(served):
    current = CurrentEpisodes.of(Results(folder()))
    [episode] = [own for own in current.episodes if own.log == served.names["short"]]
    signals, words = current.signals(episode), dict.fromkeys(USUAL_WORDS, ())
    layout = LabelingConfig(signals.channels, False, words, has_notices=True)
    task = layout.task(episode, "clip", signals, current.labels[episode.episode_id], "")
    assert task["data"]["notices"].startswith(f"At 1.00 s: An alarm of {MODEL} awaits a verdict.")
    assert 'value="$notices"' in layout.xml()
    assert task["predictions"][0]["result"] == []


def test_erasing_the_clip_with_a_late_verdict_takes_its_events_and_its_label_along(served):
    count = "SELECT count(*) AS events FROM service_events WHERE about_ns = "
    about = f"{count}{clips.ns(110.2)}"
    assert asked(about) == [{"events": 1}]
    answer("erase", served.logs / served.names["late verdict"], "--reason", "request 7")
    pin = released(served.logs, served.home)
    assert asked(about) == [{"events": 0}]
    left = said(pin, served.names["takeover"], "failure", "verdict")
    assert [source for *_, source in left] == ["rule"]


def test_a_pack_carries_the_events_and_gc_keeps_them(served, tmp_path):
    count = "SELECT count(*) AS events FROM service_events"
    answer("gc")
    answer("pack", "cell@2", tmp_path / "pack")
    answer("unpack", tmp_path / "pack", "--home", tmp_path / "other")
    moved = answer("query", count, "--in", "cell@1", "--home", tmp_path / "other")["rows"]
    assert moved == asked(count, "cell@2") != [{"events": 0}]


def test_a_damaged_or_newer_journal_is_named_and_costs_no_reading(served):
    broken = [clips.alarm(605), {**clips.verdict(607, "confirmed", 605), "judgement": "maybe"}]
    journals = {
        "cannot be understood": clips.journal((600, 610), broken),
        "Upgrade regrasp": clips.journal((700, 710), [clips.alarm(705)], format=2),
        "which session": clips.journal((800, 810), [clips.alarm(805)])[1:],
    }
    for events in journals.values():
        start_s = seconds(events[0]["time_ns"])
        clips.write_clip(served.logs, events, clips.readings((start_s, start_s + 10)))
    run = Run(folder())
    tallies = {step.name: run.step(step.name) for step in run.graph.until("check.suites")}
    assert tallies["ingest.decode"].done == len(journals)
    found = asked("SELECT message FROM findings WHERE kind = 'journal'")
    assert sorted(sum(words in row["message"] for row in found) for words in journals) == [1] * 3
    assert len(run.results.log_ids()) == 12 + 5 + len(journals)
    assert statuses()[-1] == (605, "unjudged")


def test_a_verdict_reaches_the_log_that_is_released_in_place_of_its_clip(served):
    """The shift's own table has the clip's readings, and so has a shadow node's clip."""
    rows = list(clips.readings((1000, 1060), jam_s=(1030, 1033)))
    lines = (",".join(map(str, [time_ns / 1e9, *values.values()])) for time_ns, values in rows)
    (served.logs / "shift.csv").write_text("\n".join(["time,force_z,tactile_left,speed", *lines]))
    for start_s, session in (1020, "a" * 12), (1021, "b" * 12):
        alarm_s = start_s / 10 + 928.2
        events = [clips.alarm(alarm_s), *clips.recovery(alarm_s + 1, 1033, worked=True)]
        events.append(clips.verdict(1035, "confirmed", alarm_s, "jam"))
        own = [row for row in rows if start_s <= seconds(row[0]) < 1045]
        clips.write_clip(served.logs, clips.journal((start_s, 1045), events, session=session), own)
    with folder().profile_file.open("a") as profile:
        profile.write("\n[checks]\nmost_quarantined = 0.05\n")
    pin = released(served.logs, served.home)
    assert [label[:3] for label in said(pin, "shift.csv", "failure", "recovery")] == [
        ("failure", "jam", 1030.2),
        ("recovery", "back_off", 1031.2),
    ]
    logs = regrasp.dataset(pin).episodes["log"].to_pylist()
    assert not [log for log in logs if "_102" in log]

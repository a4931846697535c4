"""Names and free text by every door, and the words that must come through."""

import json

import pyarrow as pa
import pytest

from regrasp.core.records import LOG_TIME, STAMP, Finding, Label, Log
from regrasp.core.roles import Role
from regrasp.ingest.labels.columns import labels_in_log, placeholders_in_log
from regrasp.privacy.scrub import Stated, people_in, scrub, scrub_labels
from regrasp.privacy.stand_ins import pseudonym, restored
from regrasp.privacy.text_filter import TextFilter
from regrasp.profile.load import parse_profile
from regrasp.profile.privacy import PrivacySettings

SECRET = b"one home"
STOP = "Protective stop: joint 3 deviates from path"


def stored(columns, toml="", stream="table", role=Role.SIGNAL, **more):
    """The scrubbed log of one stream, beside one of numbers."""
    rows = len(next(iter(columns.values())))
    times = {LOG_TIME: range(rows), STAMP: range(rows)}
    streams = {stream: pa.table(times | columns), "/force": pa.table(times | {"z": range(rows)})}
    roles = {stream: role, "/force": Role.WRENCH}
    log = Log("jane doe 6.csv", "csv", streams, dict.fromkeys(streams, ""), roles, **more)
    profile = parse_profile(toml, "test")
    return scrub(log, profile.privacy, SECRET, Stated.of(profile))


def everything_in(log):
    return repr([table.to_pylist() for table in log.streams.values()]).casefold()


def values_of(*labels, **settings):
    scrubbed = scrub_labels([Label(*each) for each in labels], PrivacySettings(**settings), SECRET)
    return [label.value for label in scrubbed]


@pytest.mark.parametrize(
    ("column", "value", "gone"),
    [
        ("data", '{"operator": "Sunny", "state": "idle"}', "sunny"),
        ("data", '{"x": "Oluwaseun Adeyemi"}', "oluwaseun adeyemi"),
        ("data", '{"lat": 48.13, "lon": 11.57}', "48.13 11.57"),
        ("data", '{"fix_lat": 48.137154, "fix_long": 11.576124}', "48.13 11.57"),
        ("data", "gps: 48.13N", "48.13"),
        ("data", "DE89 3704 0044 0532 0130 00", "3704 0130"),
        ("data", "user=green, mode=auto", "green"),
        ("operator_note", "Jam", "jam"),
        ("operator_shift", "Stone", "stone"),
        ("operator_code", "E48213", "48213"),
        ("lead_operator", "Jam", "jam"),
        ("data", "hi Bob", "bob"),
        ("data", "I am Mark", "mark"),
        ("data", "my back hurts", "hurts"),
        ("worker", "Jam", "jam"),
        ("driver", "Stone", "stone"),
        ("shift_lead", "Will Brown", "will brown"),
        ("schichtleiter", "jdoe42", "jdoe"),
        ("c7", "田中太郎", "田中"),
        ("c7", "José García", "josé garcía"),
        ("status", "priyaLoggedIn", "priya"),
        ("ref", "555-123-4567", "4567"),
        ("phone", 5551234567, "5551234567"),
    ],
)
def test_a_name_is_stored_from_no_column(column, value, gone):
    log = stored({column: [value]})
    assert not [word for word in gone.split() if word in everything_in(log)]
    assert "table" in log.warnings[-1].message


def test_a_diagnostic_value_is_judged_by_its_key_too():
    keys = ["operator", "latitude", "temperature", "mode"]
    columns = {"values.0.key": keys, "values.0.value": ["Stone", "48.13", "48.13", "manual"]}
    name, place, *rest = stored(columns).streams["table"]["values.0.value"].to_pylist()
    assert (name, place[:9], rest) == (pseudonym("Stone", SECRET), "withheld-", ["48.13", "manual"])


@pytest.mark.parametrize("kind", [str, float])
def test_a_key_that_may_be_a_latency_is_a_place_by_its_value(kind):
    values = [kind(48.137154), kind(12.5), kind(48.137154)]
    log = stored({"key": ["Current lat", "Bus lat", "voltage"], "value": values})
    place, *rest = log.streams["table"]["value"].to_pylist()
    assert ("48.1" in str(place), rest) == (False, values[1:])


def test_what_a_person_did_or_chose_is_no_person():
    columns = {"operator_stop": ["pressed", "off"], "UserProgram": ["pick_v2", "Priya Raman"]}
    table = stored(columns).streams["table"]
    assert table["operator_stop"].to_pylist() == ["pressed", "off"]
    assert table["UserProgram"].to_pylist() == ["pick_v2", pseudonym("Priya Raman", SECRET)]
    labels = [("operator_intervention", "took over"), ("failure", "remote operator abort")]
    labels += [("condition", "night shift")]
    posts = ("operator", "remote operator"), ("operator", "night shift")
    assert values_of(*posts, *labels)[2:] == [value for _, value in labels]


@pytest.mark.parametrize("column", ["operator_error", "user", "gps_lost", "geohash_fault"])
@pytest.mark.parametrize(
    ("setting", "values"),
    [
        ('columns = {{ failure = "{}" }}', ["no error", "Verklemmt", "no error"]),
        ('failures = {{ {} = "Verklemmt" }}', ["off", "pressed", "off"]),
        ('failures = {{ {} = "Verklemmt" }}', [0, 1, 0]),
    ],
)
def test_a_column_of_labels_gives_them_whatever_it_is_called(column, setting, values):
    toml = f"[labels]\n{setting.format(column)}"
    labels = labels_in_log(stored({column: values}, toml), parse_profile(toml, "test").labels)
    assert [(x.value, x.start_ns, x.end_ns) for x in labels] == [
        ("none", None, None),
        ("Verklemmt", 1, 1),
    ]


def test_a_controllers_message_is_a_cause_as_it_stands():
    causes = [
        *("Operator: Emergency Stop", "User: Abort", "Axis 2 Servo Drive: overload"),
        *("Fault 4310-2201 overtemperature", "Error 2147483650: following error", "GPS: fix lost"),
    ]
    assert values_of(*(("failure", each) for each in causes)) == causes


def test_a_diagnostic_value_on_a_map_grid_is_withheld_under_any_key():
    columns = {"key": ["Position Y", "encoder"], "value": ["5334754.21", "5334754"]}
    place, count = stored(columns).streams["table"]["value"].to_pylist()
    assert (place[:9], count) == ("withheld-", "5334754")


def test_states_modes_and_codes_stay_as_they_are_whatever_the_operator_is_called():
    states = [
        *("Jam", "MOVING_TO_BIN", "PreGrasp", "will not grip", "Thread forming", "can't reach"),
        *("E1042", "SRVO-050", "0xDEADBEEF", "ERR_OVERCURRENT", "14.03.2024 10:15:00", "green"),
    ]
    operators = ["Jam", "Will"] * (len(states) // 2)
    log = stored({"state": states, "motor_driver": states[1:2] * len(states), "user": operators})
    assert log.streams["table"]["state"].to_pylist() == states
    assert log.streams["table"]["motor_driver"][0].as_py() == states[1]
    assert people_in(log) == sorted(pseudonym(name, SECRET) for name in ("Jam", "Will"))


def test_unknown_states_stay_apart_and_the_profile_can_vouch_for_them():
    column = {"c7": ["Greifen", "Heben", "Greifen"]}
    first, second, third = stored(column).streams["table"]["c7"].to_pylist()
    assert first == third != second
    assert first.startswith("withheld-")
    for toml in (
        '[privacy]\nwords = ["greifen", "heben"]',
        '[labels]\ncolumns = {phase = "c7"}',
    ):
        assert stored(column, toml).streams["table"]["c7"].to_pylist() == column["c7"]


def test_a_state_machine_may_speak_any_language():
    states = ["GREIFEN", "Warten auf SPS", "搬送中", "POSCTL", "Phase I done"]
    *kept, name = stored({"mode": [*states, "Priya Raman"]}).streams["table"]["mode"].to_pylist()
    assert (kept, name[:9]) == (states, "withheld-")


def test_a_cause_in_another_language_stays_but_for_who_is_named_in_it():
    causes = [
        "Schutzstopp: Gelenk 3 weicht von der Bahn ab",
        "Kollision mit Vorrichtung",
        "保護停止。関節3が経路から逸脱しました",
        "Столкновение манипулятора",
    ]
    named = {
        "Schutzstopp ausgelöst durch Sipho Dlamini": "Dlamini",
        "山田太郎が非常停止を押した": "山田",
        "鈴木さんが部品を落とした": "鈴木",
        "Sipho Dlamini stopped": "Sipho",
        "Timeout after 4155550123 ns": "4155550123",
    }
    _, *values = values_of(("operator", "山田太郎"), *(("failure", x) for x in (*causes, *named)))
    assert values[: len(causes)] == causes
    assert not [name for name in named.values() if name in "".join(values)]
    assert values[-1].startswith("Timeout after withheld-")


@pytest.mark.parametrize("role", [Role.SIGNAL, Role.TEXT])
def test_a_message_gives_its_failure_without_who_is_named_in_it(role):
    toml = '[labels]\ncolumns = { failure = "error" }'
    errors = ["", STOP, "n/a", "Stopped by Priya Raman", "Gripper fault, call Bob on 0170 1234567"]
    log = stored({"error": errors}, toml, role=role)
    none, stop, by, call = labels_in_log(log, parse_profile(toml, "test").labels)
    assert (none.value, stop.value, stop.start_ns) == ("none", STOP, 1)
    assert by.value.startswith("Stopped by withheld-")
    assert call.value.startswith("Gripper fault, withheld-")
    assert not [word for word in ("priya", "raman", "bob", "1234567") if word in everything_in(log)]


def test_a_message_can_be_renamed_or_serve_as_a_flag():
    message = "Störung 5: Greifer von Station 2 nicht geschlossen"
    for labels in (
        f'columns = {{ failure = "error" }}\nrename = {{ "{message}" = "jam" }}',
        'failures = { error = "jam" }',
    ):
        toml = f"[labels]\n{labels}"
        log = stored({"error": ["", message]}, toml)
        found = labels_in_log(log, parse_profile(toml, "test").labels)
        assert [label.value for label in found] == ["none", "jam"]


@pytest.mark.parametrize("labels", ['columns = {failure = "e"}', 'failures = {e = "jam"}'])
def test_a_column_of_placeholders_states_nothing_and_says_so(labels):
    settings = parse_profile(f"[labels]\n{labels}", "test").labels
    log = stored({"e": ["n/a", "-", "?"]})
    assert labels_in_log(log, settings) == []
    [finding] = placeholders_in_log(log, settings)
    assert "spans: 3" in finding.message


def test_a_robot_description_loses_its_authors():
    urdf = '<robot><!-- by Erika --><mesh filename="file:///home/erika/arm.stl"/></robot>'
    log = stored({"data": [urdf]}, stream="/robot_description")
    assert '<robot><mesh filename="file:///arm.stl"/></robot>' in everything_in(log)


def test_a_readers_finding_does_not_name_the_file():
    said = Finding("truncated", "warning", "jane doe 6.csv is cut off, and so is priya_2.mp4.")
    message = stored({"x": [1]}, warnings=(said,)).warnings[0].message
    assert "is cut off" in message
    assert not [word for word in ("jane", "doe", "priya") if word in message]


@pytest.mark.parametrize("ending", ["jsonl", "flac", "npy", "ulg", "urdf.xacro", "svo2"])
def test_a_readers_finding_keeps_the_ending_of_a_file(ending):
    said = Finding("truncated", "warning", f"meta/episodes.{ending} lacks priya_2.{ending}.")
    message = stored({"x": [1]}, warnings=(said,)).warnings[0].message
    assert message.startswith(f"meta/episodes.{ending} lacks withheld-")
    assert message.endswith(f"_2.{ending}.")


@pytest.mark.parametrize(
    ("kind", "value", "gone"),
    [
        ("note", "ring 555-123-4567, she lives at 12 Elm Street", "555 elm lives"),
        ("note", "was off sick again all last week", "sick"),
        ("note", "Sunny bumped it", "sunny"),
        ("group", "sunny_day_monday", "sunny"),
        ("note", "sunny was late", "sunny"),
        ("group", "sunny_monday", "sunny"),
        ("group", "priya-2", "priya"),
        ("witness", "Erika Mustermann", "erika mustermann"),
        ("whatever", "erika@example.org", "erika example"),
        ("site", "48.137154, 11.576124", "48.1 11.5"),
        ("task", "hand the cup to Erika at 12 Main Street", "erika main"),
        ("failure", "dropped by Priya", "priya"),
        ("failure", "sunny_day_bumped_it", "sunny"),
        ("box_3d", '{"centre": [691650.37, 5334754.21, 0], "frame": "utm"}', "691650"),
        ("person", '{"name": "Erika", "stream": "/front", "box": [1, 2, 3, 4]}', "erika"),
    ],
)
def test_a_name_is_stored_from_no_label(kind, value, gone):
    _, cleaned = values_of(("operator", "Sunny Day"), (kind, value))
    assert not [word for word in gone.split() if word in cleaned.casefold()]
    assert values_of(("operator", "Sunny Day"), (kind, cleaned))[1] == cleaned


@pytest.mark.parametrize("operator", ["none", "n/a", "-", "Jam", "Will", "Nick", "Kollision"])
def test_an_operator_rewrites_no_other_label(operator):
    box = json.dumps({"name": "Kiste", "centre": [1.23456, 2.34567, 0], "frame": "kamera"})
    others = [
        *(("failure", value) for value in ("none", "Jam", "will_not_grip", "Kollision", "衝突")),
        ("failure", "nick_found"),
        ("outcome", "success"),
        ("note", "jam may recur"),
        ("task", "pick the pear from the counter and place it in the white bowl"),
        ("group", "2018y06m13d"),
        ("box_3d", box),
    ]
    name, *values = values_of(("operator", operator), *others)
    assert values == [value for _, value in others]
    assert name == (operator if operator in ("none", "n/a", "-") else pseudonym(operator, SECRET))


def test_a_kept_note_loses_only_the_people_who_are_known():
    note = "Erika says the zorbulator is worn, and wants another"
    _, kept = values_of(("operator", "Erika Mustermann"), ("note", note), keep=("note",))
    assert kept.startswith("withheld-")
    assert kept.endswith(note.removeprefix("Erika"))


def test_paths_stay_apart_and_their_owner_can_put_the_name_back():
    names = ["jane_doe/run6.csv", "Jane Doe/run6.csv", "0170 1234567/run6.csv", "will/run6.csv"]
    paths = list(map(TextFilter(SECRET).path, names))
    assert len(set(paths)) == len(names)
    for name, path in zip(names, paths, strict=True):
        assert path.startswith("withheld-")
        assert path.endswith("/run6.csv")
        assert [restored(path, typed, lambda: SECRET) == typed for typed in names] == [
            typed == name for typed in names
        ]
    plain = "monday/rosbag2_2024-03-14-10-15-00/20240314-101500/episode_000012.mcap"
    assert TextFilter(SECRET).path(plain) == plain

import pyarrow as pa
import pytest

from regrasp.core.errors import UnreadableLogError
from regrasp.core.records import LOG_TIME, STAMP, Label, Log
from regrasp.core.roles import Role
from regrasp.privacy.scrub import scrub, scrub_labels
from regrasp.privacy.stand_ins import pseudonym
from regrasp.profile.privacy import PrivacySettings

SECRET = b"one home"
NAME = "Erika Mustermann"


def scrubbed(streams, **settings):
    """The scrubbed log of `{name: (role, {column: value})}`."""
    tables = {
        name: pa.Table.from_pylist([{LOG_TIME: 0, STAMP: 0, **row}])
        for name, (_, row) in streams.items()
    }
    roles = {name: role for name, (role, _) in streams.items()}
    log = Log("pick.mcap", "mcap", tables, dict.fromkeys(streams, ""), roles)
    return scrub(log, PrivacySettings(**settings), SECRET)


def stored_row(row, **settings):
    log = scrubbed({"table": (Role.SIGNAL, {"force": 1.0, **row})}, **settings)
    return log.streams["table"].drop_columns([LOG_TIME, STAMP, "force"]).to_pylist() or [{}]


def test_pseudonym_ignores_spelling_and_depends_on_the_secret():
    assert pseudonym(" erika  MUSTERMANN", SECRET) == pseudonym(NAME, SECRET)
    assert pseudonym(NAME, b"another home") != pseudonym(NAME, SECRET) != pseudonym("Max", SECRET)


@pytest.mark.parametrize("column", ["operator", "Operator Name", "recordedBy", "meta.user_id"])
def test_name_becomes_its_pseudonym_also_inside_other_columns(column):
    alias = pseudonym(NAME, SECRET)
    [row] = stored_row({column: NAME, "session": f"{NAME}_3"})
    assert row == {column: alias, "session": f"{alias}_3"}


def test_staff_number_and_a_column_that_the_profile_names_get_pseudonyms():
    [row] = stored_row({"operator_id": 4711, "who": NAME}, names=("who",))
    assert row == {"operator_id": pseudonym("4711", SECRET), "who": pseudonym(NAME, SECRET)}


def test_what_only_sounds_personal_is_kept():
    row = {"operator_mode": "manual", "lat_accel": 0.2, "lat": 3.0, "state": "moving to bin"}
    assert stored_row(row) == [row]


@pytest.mark.parametrize(
    "row",
    [
        {"Latitude": 48.1, "Longitude": 11.5},
        {"lat": 48.1, "lon": 11.5},
        {"comment": "late"},
        {"info": "she left the cell door open again"},
        {"contact": "someone@example.org"},
    ],
)
def test_places_and_free_text_are_dropped_unless_kept(row):
    assert stored_row(row) == [{}]
    assert stored_row(row, keep=tuple(row)) == [row]


def test_dropped_streams_are_named_in_a_finding():
    fix, rosout = (Role.GPS, {"altitude": 520.0}), (Role.TEXT, {"msg": "up"})
    log = scrubbed({"/fix": fix, "/rosout": rosout, "/wrench": (Role.WRENCH, {"force": 1.0})})
    assert list(log.streams) == ["/wrench"]
    assert "not stored: /fix, /rosout." in log.warnings[0].message


def test_log_of_nothing_but_places_is_refused_with_the_way_out():
    with pytest.raises(UnreadableLogError, match="list them under keep"):
        scrubbed({"/fix": (Role.GPS, {"altitude": 520.0})})


def test_labels_lose_the_name_wherever_they_repeat_it():
    labels = [Label("operator", NAME), Label("group", f"monday {NAME}"), Label("failure", "slip")]
    alias = pseudonym(NAME, SECRET)
    values = [label.value for label in scrub_labels(labels, PrivacySettings(), SECRET)]
    assert values == [alias, f"monday {alias}", "slip"]

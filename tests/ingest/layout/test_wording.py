import pytest

from regrasp.ingest.decode import DecodeSettings
from regrasp.ingest.layout.wording import Wording
from regrasp.profile.load import parse_profile


def wording(toml="", **texts):
    return Wording(DecodeSettings.of(parse_profile(toml, "test")), b"key", texts, ())


@pytest.mark.parametrize(
    "task",
    [
        "Pick up the Coke can",
        "Put the Rubik's cube beside the Pringles",
        "put the teddy bear in the box",
        "Turn the screw with the Allen key, then with the Phillips screwdriver",
        "move the small blue gizmoid onto a red doohickey",
        "Lift the gizmoid, and drop the doohickey.",
    ],
)
def test_a_task_that_names_only_things_stays_whole(task):
    assert wording().task(task) == task


@pytest.mark.parametrize(
    ("task", "gone"),
    [
        ("Give the Allen key to Allen", "Allen"),
        ("hand the cup to kowalczyk", "kowalczyk"),
        ("Pack the Kowalczyk order", "Kowalczyk"),
        ("take the kowalczyk's cup", "kowalczyk"),
        ("pack the jane doe order", "jane"),
        ("pack the kowalczyk order", "kowalczyk"),
        ("fill the peter box", "peter"),
        ("open the kowalczyk-nowak drawer", "kowalczyk"),
        ("dale la taza a xiomara", "xiomara"),
        ("gib die Tasse an kowalczyk", "kowalczyk"),
        ("Give it to Иван Петров", "Петров"),
        ("把杯子给王伟", "王伟"),
        ("mail it to the kowalczyk@pepsi.com", "kowalczyk"),
        ("Wave at Teddy", "Teddy"),
        ("Bring it to 12 Mill Road, or call 020 7946 0958", "7946"),
    ],
)
def test_a_person_is_withheld_from_a_task(task, gone):
    assert gone not in wording().task(task)


def test_whoever_a_column_names_is_withheld_though_the_sentence_takes_them_for_a_thing():
    assert "kowalczyk" not in wording(operator=["Kowalczyk"]).task("wave at the kowalczyk")


@pytest.mark.parametrize("setting", ['keep = ["task"]', 'words = ["lege", "den", "würfel", "ab"]'])
def test_the_profile_can_vouch_for_a_task_in_another_language(setting):
    task = "Lege den Würfel ab"
    assert wording().task(task) != task == wording(f"[privacy]\n{setting}").task(task)

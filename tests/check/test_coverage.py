from regrasp.check.coverage import measure_coverage
from regrasp.core.records import Episode, Label
from regrasp.profile.schema import Profile

PROFILE = Profile.model_validate({"checks": {"episodes_per_cell": 2}})


def attempt(split="train", source="import", **stated):
    labels = [Label(kind, value, 1, 1, source) for kind, value in stated.items()]
    return Episode("", "", "", 0, 9, split, split), labels


def test_a_teams_own_kind_is_counted_against_the_cause_judged_or_not():
    labelled = [
        *[attempt(failure="jam", gripper="soft"), attempt(failure="none", gripper="soft")] * 2,
        *[attempt(failure="none", gripper="hard")] * 2,
        attempt("test", outcome="failure", gripper="hard"),
        attempt(gripper="hard"),
        attempt(source="rule", contact="touch"),
    ]
    coverage = measure_coverage(labelled, PROFILE)
    assert {(row.kind, row.value): row.by_cause for row in coverage.kinds} == {
        ("gripper", "hard"): {"none": 2, "unknown": 1, "not judged": 1},
        ("gripper", "soft"): {"jam": 2, "none": 2},
        ("gripper", None): {"not judged": 1},
    }
    assert coverage.kinds[0].by_split == {"train": 3, "validation": 0, "test": 1}
    asked = [advice for advice in coverage.record_next if "gripper" in advice]
    assert asked == ["Record 2 more of jam, gripper hard (has 0)."]


def test_serial_numbers_and_people_are_no_circumstances():
    labelled = [attempt(serial=str(n), operator=f"person-{n % 2:012}") for n in range(30)]
    coverage = measure_coverage(labelled, PROFILE)
    assert (coverage.kinds, coverage.uncounted) == ((), ("serial",))


def test_a_cause_of_the_test_split_alone_comes_first_whatever_the_labeller_guessed():
    labelled = [attempt(split, failure="jam") for split in ("validation", "test")]
    labelled += [attempt("test", failure="drop"), attempt(source="model", failure="drop")]
    first, *others = measure_coverage(labelled, PROFILE).record_next
    assert first.startswith("Record drop in other groups")
    assert "only in the test split (1 episode), so no model can learn it" in first
    assert not any("test split" in advice for advice in others)

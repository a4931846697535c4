from regrasp.models.recovery import RecoveryTable, RecoveryTrial, recovery_records


def tried(recovery, worked, failed, unsafe=0):
    results = [(True, False)] * worked + [(False, n < unsafe) for n in range(failed)]
    return [RecoveryTrial("slip", recovery, *each, None, True, 0, 1) for each in results]


def choice(*trials):
    return RecoveryTable(recovery_records([trial for some in trials for trial in some])).choose(
        "slip"
    )


def test_a_few_lucky_trials_do_not_beat_nine_in_ten():
    assert choice(tried("lucky", 3, 0), tried("proven", 27, 3)) == "proven"


def test_a_slightly_likelier_recovery_loses_if_its_failures_are_dangerous():
    assert choice(tried("bold", 17, 3), tried("gentle", 16, 4)) == "bold"
    assert choice(tried("bold", 17, 3, unsafe=3), tried("gentle", 16, 4)) == "gentle"


def test_what_always_failed_is_not_chosen():
    assert choice(tried("futile", 0, 5)) is None

"""A team's checks and suites, registered from a file in the home."""

import re
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from regrasp.check.dataset import CheckedDataset
from regrasp.check.expectations import user_table
from regrasp.check.extension import CHECKS, SUITE_TABLES, SUITES
from regrasp.check.verdict import judge
from regrasp.core.errors import ProfileError, RegraspError, UsageError
from regrasp.core.records import Finding, Label
from regrasp.engine import extensions
from regrasp.profile.schema import Profile
from regrasp.report.run import RunReport, render_run
from regrasp.storage.home import Home
from regrasp.storage.rows import as_records
from tests.check.logs import (
    NO_PROFILE,
    arm_log,
    assert_span,
    curate,
    edit,
    findings_of,
    only,
    whole_episode,
)

MANUAL = (Path(__file__).parents[2] / "docs" / "checks.md").read_text()
OVERLOAD, TAKT = re.findall(r"```python\n(.*?)```", MANUAL, re.DOTALL)
LOGS = [arm_log(seed, seconds=5) for seed in range(3)]
OVERLOADED = edit(arm_log(9, seconds=5), "/wrench", ["wrench.force.x"], lambda v: v + 90, 2, 2.5)
SHORT = arm_log(9, seconds=2)
ODD_ID = whole_episode(SHORT).episode_id


@pytest.fixture
def install(tmp_path):
    home = Home.at(tmp_path / "home")
    home.plugins.mkdir(parents=True)
    with ExitStack() as stack:

        def write(source):
            (home.plugins / "ours.py").write_text(source)
            stack.enter_context(extensions.using(extensions.files_in(home)))

        yield write


def check_of(statement, arguments=""):
    return (
        "from regrasp import Check, Finding\n"
        f"def find(checked):\n    {statement}\n"
        f"OURS = Check('ours', find, {arguments})\n"
    )


def suite_of(*expectations, arguments=""):
    return (
        "import great_expectations as gx, regrasp\n"
        "from great_expectations.expectations import *\n"
        f"def build(): return gx.ExpectationSuite('any', [{', '.join(expectations)}])\n"
        f"OURS = regrasp.Suite('ours', 'Our rules hold.', build, {arguments})\n"
    )


def verdict_of(logs, profile=NO_PROFILE, docs=None, **given):
    return judge(curate(logs, profile=profile, **given), profile, docs)


def page_of(logs, verdict):
    log_ids = verdict.findings["log_id"].to_pylist()
    found = list(zip(log_ids, as_records(verdict.findings, Finding), strict=True))
    dataset = CheckedDataset(curate(logs), NO_PROFILE)
    return render_run(
        RunReport("cell", dataset, found, verdict.quarantined, verdict.suites, verdict.coverage), {}
    )


def test_the_manuals_check_quarantines_and_is_reported(install):
    assert not findings_of(OVERLOADED)
    install(OVERLOAD)
    assert_span(only(findings_of(OVERLOADED), "overload", "/wrench"), 2, 2.5)
    verdict = verdict_of([*LOGS, OVERLOADED])
    assert list(verdict.quarantined) == [ODD_ID]
    assert "wrench.force.x exceeds 80 N" in page_of([*LOGS, OVERLOADED], verdict)
    assert [(code.name, code.origin) for code in CHECKS.code()] == [("overload", "plugins/ours.py")]


def test_the_profile_sets_the_severity_of_a_teams_kind_only_while_it_is_registered(install):
    profile = Profile.model_validate({"checks": {"severity": {"overload:/wr*": "info"}}})
    with pytest.raises(ProfileError, match='no finding is of kind "overload"'):
        verdict_of([OVERLOADED], profile)
    install(OVERLOAD)
    verdict = verdict_of([OVERLOADED], profile)
    assert (verdict.findings["severity"].to_pylist(), verdict.quarantined) == (["info"], {})


def test_a_check_sees_the_episodes_and_labels_and_may_have_several_kinds(install):
    statement = "yield Finding('b', 'info', f'{checked.episodes[0].log} {checked.labels[0].value}')"
    install(check_of(statement, "kinds=('a', 'b')"))
    found = only(findings_of(SHORT, [Label("object", "cup")]), "b")
    assert found.message == f"{SHORT.name} cup"


def test_a_check_across_logs_quarantines_the_log_that_it_names(install):
    statement = f"yield checked.episodes['{ODD_ID}'].log_id, Finding('ours', 'error', 'Too short.')"
    install(check_of(statement, "across_logs=True"))
    assert verdict_of([*LOGS, SHORT]).quarantined == {ODD_ID: "ours: Too short."}


@pytest.mark.parametrize(
    ("statement", "arguments", "words"),
    [
        ("yield checked.log.streams['/none']", "", "line 3: .*KeyError: '/none'"),
        ("yield 'too hot'", "", "'too hot'. Yield a regrasp.Finding"),
        ("return None", "", "not iterable"),
        ("yield Finding('heat', 'error', 'Hot.')", "", 'kind "heat". List that in its `kinds`'),
        ("yield Finding('ours', 'fatal', 'Hot.')", "", "info, warning, error"),
        ("yield Finding('ours', 'error', 'Hot.', None, 1.5, 2.5)", "", "whole nanoseconds"),
        ("yield Finding('ours', 'error', 'Hot.', None, 2, 1)", "", "ends before it starts"),
        ("yield Finding('ours', 'error', 'Hot.')", "across_logs=True", "a log's id or None"),
    ],
)
def test_a_faulty_check_is_named_with_its_file(install, statement, arguments, words):
    install(check_of(statement, arguments))
    with pytest.raises(RegraspError, match=words) as raised:
        verdict_of([SHORT])
    assert re.match(r'plugins/ours.py.*: the check "ours" failed', str(raised.value))


def test_the_manuals_suite_quarantines_and_is_shown_beside_ours(install, tmp_path):
    install(TAKT)
    verdict = verdict_of([*LOGS, SHORT], docs=tmp_path)
    assert list(verdict.quarantined) == [ODD_ID]
    assert verdict.quarantined[ODD_ID].startswith("expectation: duration_s is 1.995, which fails")
    [failed] = [suite for suite in verdict.suites if not suite.passed]
    assert (failed.name, failed.blocking, failed.expectations) == ("takt", False, 1)
    assert "An episode takes 4 to 60 s." in verdict.data_docs.read_text()
    assert "An episode takes 4 to 60 s." in page_of([*LOGS, SHORT], verdict)


def test_each_expectation_of_a_blocking_suite_gets_its_own_result(install):
    install(
        suite_of(
            "ExpectColumnValuesToBeInSet(column='stream', value_set={'/wrench'})",
            "ExpectTableRowCountToEqual(value=50)",
            "ExpectColumnValuesToBeBetween(column='count', min_value=900, description='Enough')",
            arguments="table='streams', where={'stream': '/wr*'}, blocking=True",
        )
    )
    verdict = verdict_of([*LOGS, SHORT])
    ours = verdict.suites[-1]
    assert (ours.passed, ours.blocking, ours.expectations) == (False, True, 3)
    assert ours.failures[0].endswith("value=50) fails: the data has 4.")
    assert ours.failures[1].startswith(f'{SHORT.name}: count is 400, which fails "Enough"')
    assert list(verdict.quarantined) == [ODD_ID]


def test_a_suite_from_a_context_of_the_teams_own_can_be_validated_twice(install):
    stored = "STORED = gx.get_context(mode='ephemeral').suites.add(build())\nOURS = "
    source = suite_of("ExpectColumnValuesToBeBetween(column='duration_s', min_value=4)")
    install(source.replace("OURS = ", stored).replace("hold.', build", "hold.', lambda: STORED"))
    for _ in range(2):
        assert list(verdict_of([*LOGS, SHORT]).quarantined) == [ODD_ID]


@pytest.mark.parametrize(
    ("source", "words"),
    [
        (suite_of("1 / 0"), 'line 3: building the suite "ours" failed. ZeroDivisionError'),
        (suite_of().replace("return", "pass;"), "returned NoneType. Return a gx.ExpectationSuite"),
        (suite_of("ExpectColumnValuesToBeUnique(column='lgo')"), 'no column "lgo".* has: log'),
        (suite_of("ExpectColumnMeanToBeBetween(column='log', min_value=1)"), "cannot be checked"),
        (suite_of("ExpectTableRowCountToEqual(value={'$PARAMETER': 'n'})"), "cannot be checked"),
        (suite_of(arguments="table='label'"), "line 4: .*The tables are: labels"),
        (suite_of().replace("'ours'", "'our rules'"), "only letters, digits"),
    ],
)
def test_a_faulty_suite_is_refused_with_its_file(install, source, words):
    install(source)
    with pytest.raises(UsageError, match=f"^plugins/ours.py.*{words}"):
        verdict_of([SHORT])


def test_listing_the_suites_does_not_import_great_expectations(install, tmp_path):
    install(TAKT)
    script = (
        "import os, sys; os.environ['REGRASP_HOME'] = sys.argv[1]\n"
        "from regrasp.check.extension import SUITES\n"
        "print(*SUITES.extensions(), 'great_expectations' in sys.modules)"
    )
    printed = subprocess.check_output([sys.executable, "-c", script, tmp_path / "home"], text=True)
    assert printed.split() == [*SUITES.extensions(), "False"]
    assert "takt" in printed


@pytest.mark.parametrize("name", SUITE_TABLES)
def test_the_manual_lists_the_columns_of_each_table(name):
    columns = user_table(CheckedDataset(curate([SHORT]), NO_PROFILE), name, {}, "").column_names
    assert f"| {', '.join(f'`{column}`' for column in columns)} |" in MANUAL

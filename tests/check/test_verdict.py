import re
import subprocess
import sys
from dataclasses import fields, replace
from pathlib import Path
from typing import get_type_hints

import numpy as np
import pytest
from pydantic import TypeAdapter, ValidationError

from regrasp.check.extension import SUITES
from regrasp.check.findings import finding_kinds
from regrasp.check.verdict import Verdict, judge
from regrasp.core.errors import ProfileError
from regrasp.core.records import Label
from regrasp.core.schemas import FINDINGS
from regrasp.profile.schema import Profile
from tests.check.logs import arm_log, at, curate, drop, edit, whole_episode

LOGS = [arm_log(seed, seconds=5) for seed in range(3)]
ODD = arm_log(9, seconds=5)
ODD_ID = whole_episode(ODD).episode_id


def verdict_of(logs, settings=None, docs=None, **given):
    profile = Profile.model_validate(settings or {})
    return judge(curate(logs, profile=profile, **given), profile, docs)


def failed(verdict):
    return {suite.name: suite.blocking for suite in verdict.suites if not suite.passed}


def expecting(**expectation):
    return {"checks": {"expect": [expectation]}}


@pytest.mark.parametrize("logs", [LOGS, []])
def test_sound_logs_pass_every_suite(logs):
    verdict = verdict_of(logs, {"streams": {"/wrench": {"required": True, "rate_hz": 200}}})
    assert [suite.name for suite in verdict.suites] == list(SUITES.extensions())
    assert (failed(verdict), verdict.quarantined, verdict.findings) == (
        {},
        {},
        FINDINGS.empty_table(),
    )


def test_an_error_quarantines_only_the_episode_that_it_touches():
    log = drop(arm_log(), "/wrench", 4, 5)
    thirds = [
        replace(
            whole_episode(log),
            episode_id=str(third),
            start_ns=at(3 * third),
            end_ns=at(3 * third + 3),
        )
        for third in range(3)
    ]
    verdict = verdict_of([log], episodes=thirds)
    assert list(verdict.quarantined) == ["1"]
    assert verdict.quarantined["1"].startswith("gap in /wrench: No messages for 1")
    assert failed(verdict) == {"defects": False}


@pytest.mark.parametrize(
    ("severity", "left"),
    [
        ({"gap": "warning"}, ["warning"]),
        ({"gap": "error", "gap:/wr*": "ignore"}, []),
        ({"gap:/cam*": "ignore"}, ["error"]),
    ],
)
def test_the_profile_sets_severities(severity, left):
    verdict = verdict_of([*LOGS, drop(ODD, "/wrench", 2, 3)], {"checks": {"severity": severity}})
    assert verdict.findings["severity"].to_pylist() == left
    assert bool(verdict.quarantined) == ("error" in left)


def test_too_many_defects_stop_training():
    verdict = verdict_of([LOGS[0], *(drop(log, "/wrench", 2, 3) for log in LOGS[1:])])
    assert failed(verdict) == {"defects": False, "retention": True}
    assert verdict.suites[-1].failures[0].startswith("2 of 3 episodes are quarantined")


def test_a_group_in_two_splits_stops_training():
    episodes = [
        whole_episode(log, split, "monday")
        for log, split in zip(LOGS, ["train", "train", "test"], strict=True)
    ]
    verdict = verdict_of(LOGS, episodes=episodes)
    assert failed(verdict) == {"leakage": True}
    assert 'Group "monday" is in test and train' in verdict.findings["message"][0].as_py()


@pytest.mark.parametrize(("start", "expected"), [(2, {"leakage": True}), (3, {})])
def test_seconds_that_two_splits_share_stop_training(start, expected):
    first = replace(whole_episode(ODD), end_ns=at(3))
    second = replace(whole_episode(ODD, "test", "other"), episode_id="2", start_ns=at(start))
    assert failed(verdict_of([ODD], episodes=[first, second])) == expected


def slowed(log):
    return replace(
        log, streams={**log.streams, "/wrench": log.streams["/wrench"].take(np.arange(0, 1000, 2))}
    )


@pytest.mark.parametrize(
    ("log", "settings", "suite", "kind"),
    [
        (
            drop(ODD, "/wrench", 0, 5),
            {"streams": {"/wrench": {"required": True}}},
            "schema",
            "missing_stream",
        ),
        (slowed(ODD), {"streams": {"/wrench": {"rate_hz": 200}}}, "rates", "gap"),
        (
            edit(ODD, "/wrench", ["wrench.force.x"], lambda v: -900, 2, 2.001),
            {"checks": {"ranges": [{"channel": "wrench.force.*", "min": -500, "max": 500}]}},
            "ranges",
            "out_of_range",
        ),
        (ODD, {"labels": {"vocabulary": {"failure": ["slip"]}}}, "vocabulary", "label_conflict"),
        (
            arm_log(9, seconds=2),
            expecting(arguments={"column": "duration_s", "min_value": 4}),
            "custom",
            "expectation",
        ),
        (
            slowed(ODD),
            expecting(
                table="streams",
                where={"stream": "/wr*"},
                arguments={"column": "count", "min_value": 900},
            ),
            "custom",
            "expectation",
        ),
    ],
)
def test_an_episode_that_breaks_a_declared_rule_is_quarantined(log, settings, suite, kind):
    labels = {LOGS[0].name: [Label("failure", "none")], log.name: [Label("failure", "jam")]}
    verdict = verdict_of([*LOGS, log], settings, labels=labels)
    assert list(verdict.quarantined) == [ODD_ID]
    assert verdict.quarantined[ODD_ID].startswith(kind)
    assert failed(verdict) == {suite: False}


def test_a_blocking_expectation_on_a_whole_table_stops_training():
    settings = expecting(
        type="expect_table_row_count_to_be_between", arguments={"min_value": 50}, blocking=True
    )
    verdict = verdict_of(LOGS, settings)
    assert (failed(verdict), verdict.quarantined) == ({"custom": True}, {})
    assert verdict.findings["message"][0].as_py().endswith("the data has 3.")


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        (
            expecting(type="expect_column_values_to_be_betwen"),
            "It has: expect_column_values_to_be_between",
        ),
        (expecting(arguments={"column": "duration", "min_value": 1}), "The table has: duration_s"),
        (expecting(arguments={"column": "duration_s", "minimum": 1}), "minimum"),
        (expecting(arguments={"column": "log", "min_value": 1}), "cannot be checked"),
        ({"checks": {"severity": {"gaps": "info"}}}, "The kinds are: gap"),
        ({"checks": {"ranges": [{"stream": "/wrnech", "max": 1}]}}, "The logs have: /wrench"),
    ],
)
def test_a_mistyped_rule_is_refused_with_the_way_out(settings, words):
    with pytest.raises(ProfileError, match=words):
        verdict_of(LOGS, settings)


def test_a_range_that_is_upside_down_is_refused():
    with pytest.raises(ValidationError, match="above max"):
        Profile.model_validate({"checks": {"ranges": [{"min": 2, "max": 1}]}})


def test_data_docs_load_nothing_and_keep_labels_as_text(tmp_path):
    settings = {"labels": {"vocabulary": {"failure": ["<u>slip"]}}}
    settings |= expecting(
        type="expect_column_distinct_values_to_be_in_set",
        table="labels",
        arguments={"column": "value", "value_set": ["<u>"]},
    )
    labels = {LOGS[0].name: [Label("failure", "<script>jam")]}
    page = verdict_of(LOGS, settings, tmp_path / "docs", labels=labels).data_docs.read_text()
    assert "&lt;script&gt;jam" in page
    assert "values must belong to this set" in page
    assert not re.search(r"<script|<u>|https?://", page)


def test_a_verdict_can_be_stored_and_loaded(tmp_path):
    logs = [
        edit(
            arm_log(day, day=day, seconds=2),
            "/wrench",
            ["wrench.force.x"],
            lambda v, day=day: v + day,
        )
        for day in range(4)
    ]
    verdict = verdict_of(logs, docs=tmp_path, labels={logs[0].name: [Label("failure", "slip")]})
    assert verdict.corrections
    for field in fields(Verdict)[1:]:
        adapter, value = (
            TypeAdapter(get_type_hints(Verdict)[field.name]),
            getattr(verdict, field.name),
        )
        assert adapter.validate_json(adapter.dump_json(value)) == value


def test_workers_and_stored_verdicts_need_no_heavy_import():
    script = "import sys, regrasp.check.log_checks, regrasp.check.verdict; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    assert not {"great_expectations", "pandas", "scipy"} & set(loaded.stdout.split())


def test_every_kind_of_finding_is_documented():
    page = (Path(__file__).parents[2] / "docs" / "checks.md").read_text()
    assert [kind for kind in finding_kinds() if f"| `{kind}` |" not in page] == []


@pytest.mark.parametrize(("confidence", "clean"), [(0.95, 1), (0.55, 0)])
def test_coverage_counts_a_models_no_failure_only_if_it_is_sure(confidence, clean):
    labels = {
        LOGS[0].name: [Label("failure", "slip", at(1), at(1))],
        LOGS[1].name: [Label("failure", "none", source="model", confidence=confidence)],
    }
    cells = verdict_of(LOGS, labels=labels).coverage.cells
    assert {cell.cause: cell.episodes for cell in cells} == {"slip": 1, "none": clean}

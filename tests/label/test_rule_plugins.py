import hashlib

import pytest

from regrasp.core.errors import ProfileError, RegraspError
from regrasp.label.rules.apply import apply_rules
from regrasp.profile.schema import Profile
from tests.label.test_rules import between, noisy, table_log

HOT = """import regrasp

def hot(log, episodes):
    for row in log.streams["table"].to_pylist():
        if row["temperature"] > 80:
            return [regrasp.Label("failure", "overheated", row["log_time_ns"])]

HOT = regrasp.Rule("hot", hot)
"""
LOG = table_log(temperature=20 + 70 * between(3, 4), tactile=noisy(between(2, 6)))


@pytest.fixture
def plugin(tmp_path, monkeypatch):
    monkeypatch.setenv("REGRASP_HOME", str(tmp_path))
    (tmp_path / "plugins").mkdir()
    (path := tmp_path / "plugins/motors.py").write_text(HOT)
    return path


def labels_by_kind(**settings):
    labels = apply_rules(LOG, [LOG.span_ns], Profile(rules=settings))
    return {label.kind: label for label in labels}


def test_a_registered_rule_runs_unasked_and_its_labels_name_its_code(plugin):
    label = labels_by_kind()["failure"]
    assert (label.value, label.start_ns, label.end_ns) == ("overheated", 3 * 10**9, 3 * 10**9)
    assert label.source == "rule"
    assert label.version == f"hot {hashlib.sha256(plugin.read_bytes()).hexdigest()[:12]}"
    plugin.write_text(HOT.replace("80", "70"))
    assert labels_by_kind()["failure"].version != label.version


def test_use_chooses_among_the_built_in_rules_and_skip_among_all(plugin):
    assert set(labels_by_kind()) == {"contact", "failure"}
    assert set(labels_by_kind(use=[])) == {"failure"}
    assert set(labels_by_kind(skip=["hot"])) == {"contact"}
    assert set(labels_by_kind(skip=["contact"])) == {"failure"}
    with pytest.raises(ProfileError, match=r'"hto", and no such rule .* hot'):
        labels_by_kind(skip=["hto"])


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        ('"table"', '"/motor"', 'plugins/motors.py, line 4: the rule "hot" failed. KeyError'),
        ('row["log_time_ns"]', "1.5", "The rule hot .* whole nanoseconds"),
        ('Rule("hot"', 'Rule("slip"', 'Two rules are called "slip"'),
    ],
)
def test_a_fault_in_a_rule_is_named(plugin, right, wrong, message):
    plugin.write_text(HOT.replace(right, wrong))
    with pytest.raises(RegraspError, match=message):
        labels_by_kind()

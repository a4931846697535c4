import re
from pathlib import Path

import pyarrow as pa
import pytest

from regrasp.core.errors import UsageError
from regrasp.engine.extensions import Extension
from regrasp.engine.graph import Graph, registered_graph
from regrasp.engine.step import STEPS, Step, profile_keys
from regrasp.profile.load import parse_profile
from regrasp.storage.stored import content_key
from regrasp.storage.tables import FINDINGS, LABELS, SAMPLES, Table

PEAKS = Table("peaks", [("force_n", pa.float64())])


def with_steps(*declared):
    added = [Step(name, version=1, work=print, **fields) for name, fields in declared]
    return Graph([*STEPS.extensions().values(), *(Extension(step, None) for step in added)])


def names(steps):
    return [step.name for step in steps]


@pytest.mark.parametrize(
    ("word", "asset"),
    [
        ("ingest", "streams"),
        ("align", "episodes"),
        ("De-identify", "redacted_media"),
        ("label", "labels"),
        ("check", "quality"),
        ("release", "release"),
        ("train", "model"),
        ("evaluate", "evaluation"),
        ("register", "registration"),
        ("gate", "candidate"),
    ],
)
def test_each_released_word_for_until_reaches_its_asset_and_no_later_stage(word, asset):
    graph = registered_graph()
    steps = graph.until(word)
    assert asset in [step.asset_name for step in steps]
    assert steps[-1].stage == word.lower().replace("-", "")
    assert graph.until(asset)[-1].asset_name == asset


def test_an_unknown_word_is_refused_with_the_stages():
    with pytest.raises(UsageError, match=r'no step "relase". Choose from: release, .*ingest'):
        registered_graph().until("relase")


def test_every_step_comes_after_the_writers_of_all_that_it_reads():
    graph, written = registered_graph(), set()
    for step in graph.steps:
        assert set(names(graph.parents(step))) <= written
        written.add(step.name)
    assert "label.spatial" in names(graph.parents(graph.step("label.precedence")))


def test_an_added_step_runs_as_soon_as_it_can_and_before_whatever_reads_its_rows():
    graph = with_steps(("peaks", {"reads": (SAMPLES,), "writes": (PEAKS, FINDINGS)}))
    order = names(graph.steps)
    assert order[order.index("peaks") - 1] == "ingest.decode"
    for reader in ("check.suites", "release"):
        assert "peaks" in names(graph.parents(graph.step(reader)))


def test_a_step_that_reads_a_table_which_it_writes_must_say_whose_rows():
    with pytest.raises(UsageError, match=r"\.of\("):
        with_steps(("mine", {"reads": (LABELS,), "writes": (LABELS,)}))
    graph = with_steps(("mine", {"reads": (LABELS.of("label.rules"),), "writes": (LABELS,)}))
    assert "label.rules" in names(graph.parents(graph.step("mine")))


def test_settings_hold_the_declared_keys_of_the_profile_and_no_other():
    chosen = profile_keys("split", "labels.vocabulary")

    def settings(text):
        return chosen(parse_profile(text, "regrasp.toml"))

    usual = settings("")
    assert content_key(settings("model.seed = 3\nlabels.by_example = false")) == content_key(usual)
    assert content_key(settings("split.test = 0.3")) != content_key(usual)
    assert content_key(settings('labels.vocabulary.phase = ["a"]')) != content_key(usual)
    for read in (lambda: usual.model, lambda: usual.labels.by_example):
        with pytest.raises(AttributeError):
            read()


def test_the_manual_lists_every_step_and_asset_in_their_order():
    page = (Path(__file__).parents[2] / "docs/architecture.md").read_text()
    listed = re.findall(r"^\| `([a-z.]+)` \| `(\w+)` \|", page, re.MULTILINE)
    assert listed == [(step.name, step.asset_name) for step in registered_graph().steps]

"""Each family's own arithmetic, against another road to the same answer."""

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.ensemble import (
    ExtraTreesClassifier,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
)

from regrasp.models.calibration import conformal_threshold
from regrasp.models.causal import chunks
from regrasp.models.families import trees
from regrasp.models.families.network import module as network_trees
from regrasp.models.families.tree_graphs import as_onnx
from regrasp.models.window_statistics import layout, window_statistics
from regrasp_runtime.blend import Blend, Term
from regrasp_runtime.graphs import session

pytestmark = pytest.mark.slow

RANDOM = np.random.default_rng(0)
ROWS = RANDOM.normal(size=(600, 12)).astype(np.float32)
CLASSES = np.select([ROWS[:, 0] > 0.5, ROWS[:, 5] < -1], [2, 3], 0)


def test_window_statistics_are_those_of_pandas_from_an_inputs_first_sample_on():
    last = pd.Series(np.append([np.nan] * 7, 1000 + RANDOM.normal(size=90)))
    found = window_statistics(torch.tensor(last, dtype=torch.float32).expand(3, -1)[..., None], 5)
    window = last.rolling(32, min_periods=1)
    expected = {
        "mean": window.mean(),
        "deviation": window.std(ddof=0),
        "low": window.min(),
        "high": window.max(),
        "change": last - last.shift(31).fillna(last[7]),
    }
    for name, values in expected.items():
        np.testing.assert_allclose(found[:, layout(5).index((name, 5)), 0], values, atol=1e-3)


def test_a_long_log_in_pieces_gives_what_it_does_whole():
    values = torch.randn(3, 700, 1024, generator=torch.Generator().manual_seed(0))
    parts = [window_statistics(x.values, 4)[x.lead :] for x in chunks(values, memory=16)]
    assert len(parts) > 1
    assert torch.equal(torch.cat(parts), window_statistics(values, 4))


def run(grown, rows):
    """With the features in reverse order, as the columns are chosen from wider rows."""
    graph = session(as_onnx(grown, np.arange(12)[::-1]))
    return graph.run(None, {"x": rows[:, ::-1].copy()})[0]


def test_a_forest_as_onnx_votes_as_scikit_learn_does():
    forest = ExtraTreesClassifier(20, random_state=0).fit(ROWS[:300], CLASSES[:300])
    votes = run(trees.forest_trees(forest, outputs=4), ROWS[300:])
    np.testing.assert_allclose(votes[:, [0, 2, 3]], forest.predict_proba(ROWS[300:]), atol=1e-5)


def test_boosted_trees_as_onnx_give_scikit_learns_logits():
    boosted = HistGradientBoostingClassifier(**trees.BOOSTING_PARAMETERS).fit(
        ROWS[:300], CLASSES[:300] > 0
    )
    logits = run(trees.boosted_trees(boosted), ROWS[300:])[:, 0]
    np.testing.assert_allclose(logits, boosted.decision_function(ROWS[300:]), atol=1e-4)


def test_the_networks_forests_vote_as_scikit_learn_does():
    forests = network_trees.ForestEnsemble(members=2, causes=2)
    forests.grow(1, ROWS, CLASSES, seed=3)
    oracle = RandomForestClassifier(
        network_trees.TREES,
        min_samples_leaf=network_trees.LEAST_ROWS_PER_LEAF,
        max_depth=network_trees.DEPTH,
        max_leaf_nodes=network_trees.LEAVES,
        random_state=3,
    )
    expected = oracle.fit(ROWS, CLASSES).predict_proba(ROWS)[:, 1:]
    votes = forests(torch.from_numpy(ROWS))[1, :, 1:].exp() - network_trees.VOTE_SMOOTHING
    np.testing.assert_allclose(votes, expected, atol=1e-5)


@pytest.fixture
def network(model):
    return model.detector.scorers[model.detector.families.index("network")].network


def test_a_member_alone_reads_as_it_does_among_the_others(network):
    values = torch.linspace(0, 9, 3 * 40 * network.shape.channels).view(3, 40, -1).sin()
    together = network.read(*values).detectors
    torch.testing.assert_close(network.member(2).read(*values).detectors, together[2:3])


def test_the_gradient_is_that_of_autograd(network):
    classifier, shape = network.classifier, network.shape
    inputs = torch.linspace(-2, 2, shape.channels * shape.timing.features).view(shape.channels, -1)
    logits = classifier(inputs.requires_grad_()[None])
    (expected,) = torch.autograd.grad(logits[..., 0].sum(), inputs)
    torch.testing.assert_close(classifier.gradient(inputs), expected)


def test_the_conformal_limit_holds_its_rate():
    peaks = np.random.default_rng(0).exponential(size=(4000, 60))
    exceeded = [row[-1] > conformal_threshold(row[:-1], 0.05)[0] for row in peaks]
    assert np.mean(exceeded) == pytest.approx(0.05, abs=0.01)


def test_a_blend_gives_step_by_step_what_it_gives_a_whole_log():
    blend = Blend((Term(smoothing=4, weight=0.5), Term(1, 2, 16, weight=0.5, alone=0.3)))
    raw = ROWS[:40, :2].copy()
    squashed = np.vstack([np.zeros((15, 2)), blend.squashed(raw)])
    by_step = [blend.newest_evidence(squashed[step : step + 16]) for step in range(40)]
    np.testing.assert_allclose(by_step, blend.evidence(raw), atol=1e-5)

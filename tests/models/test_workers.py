import numpy as np
import pytest
import torch

from regrasp.models.network import fitting
from regrasp.models.sampling import Sample, deal
from regrasp.models.training import train_model
from tests.models.examples import PROFILE, log_of


def scores(model):
    return np.concatenate([model.predict(log_of(100, cause)).score for cause in (None, "jam")])


def test_each_row_is_in_one_shard_with_the_rest_of_its_lesson():
    sizes, rows = np.array([3, 1, 4, 2, 2]), torch.arange(12)
    shards = deal(Sample(rows, -rows, sizes, sizes, sizes, sizes), workers=2)
    assert [each.sample.features.tolist() for each in shards] == [
        [0, 1, 2, 4, 5, 6, 7, 10, 11],
        [3, 8, 9],
    ]
    asked = np.array([9, 0, 3])
    assert shards[1].changes(asked[shards[1].holds(asked)]).tolist() == [-9, -3]


@pytest.mark.slow
def test_three_workers_with_a_shard_each_learn_what_one_process_does(examples, model):
    profile = PROFILE.model_copy(update={"model": PROFILE.model.model_copy(update={"workers": 3})})
    np.testing.assert_allclose(scores(train_model(examples, profile)), scores(model), atol=0.02)


def test_training_that_is_cut_short_resumes_to_the_same_model(
    examples, model, tmp_path, monkeypatch
):
    saves, checkpoint = [], tmp_path / "checkpoint"

    def save_and_die_at_the_third(path, data):
        saves.append(path.write_bytes(data))
        if len(saves) == 3:
            raise KeyboardInterrupt

    monkeypatch.setattr(fitting, "write_whole", save_and_die_at_the_third)
    with pytest.raises(KeyboardInterrupt):
        train_model(examples, PROFILE, distributed=False, checkpoint=checkpoint)
    resumed = train_model(examples, PROFILE, distributed=False, checkpoint=checkpoint)
    assert len(saves) == 3 + 2, "starting over would save four more times"
    np.testing.assert_array_equal(scores(resumed), scores(model))

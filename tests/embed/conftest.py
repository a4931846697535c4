import pytest

from tests.embed.scenes import random_state, write_weights


@pytest.fixture(scope="session")
def weights(tmp_path_factory):
    return write_weights(tmp_path_factory.mktemp("weights"), random_state())


@pytest.fixture(scope="session")
def other_weights(tmp_path_factory):
    return write_weights(tmp_path_factory.mktemp("weights"), random_state(seed=1))

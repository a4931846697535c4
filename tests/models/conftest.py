import pytest

from regrasp.models.training import train_model
from tests.models.examples import PROFILE, example


@pytest.fixture(scope="session")
def examples():
    return [example(index) for index in range(72)]


@pytest.fixture(scope="session")
def model(examples):
    return train_model(examples, PROFILE)

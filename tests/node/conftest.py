import pytest

from tests.node.robot import export_arm


@pytest.fixture(scope="session")
def exported(model, tmp_path_factory):
    return export_arm(model, tmp_path_factory.mktemp("node") / "arm-1")

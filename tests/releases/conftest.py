from tests.audit.conftest import history as history

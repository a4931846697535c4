from tests.audit.conftest import history as history
from tests.audit.conftest import trained as trained

"""The `regrasp` program. It imports next to nothing before it is ready for a signal."""

import gc
import os
import sys
from contextlib import suppress

from regrasp_jobs.cli.stopping import Watch

OBJECTS_BETWEEN_COLLECTIONS = 50_000
"""With Python's 700, a fifth of the time to import the large libraries goes to finding cycles."""


def main() -> None:
    watch, status = Watch(), None
    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS, 100)
    try:
        from regrasp_jobs.cli.commands import app

        app()
    except SystemExit as end:
        status = end.code if isinstance(end.code, int) else None
        raise
    finally:
        watch.note_end(status)
        # Ray prints as it stops, and nothing may follow the answer.
        with suppress(OSError):
            sys.stdout.flush()
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
        # Searching for cycles at exit would take seconds.
        gc.freeze()

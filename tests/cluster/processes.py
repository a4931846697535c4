"""Processes end at any moment, also between being listed and being looked at."""

from contextlib import suppress

import psutil


def descendants(pid):
    """Each process below `pid` that still runs, with its `name` and `cmdline` in `.info`."""
    found = []
    for process in psutil.Process(pid).children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            process.info = process.as_dict(["name", "cmdline"])
            found.append(process)
    return found


def kill(processes):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()

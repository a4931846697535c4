"""Faults put into a log's clocks."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from regrasp.core.records import LOG_TIME, STAMP
from regrasp.profile.schema import Profile


def profile(**align):
    return Profile.model_validate({"align": align})


def only(log, *streams):
    return replace(log, streams={stream: log.streams[stream] for stream in streams})


def with_times(log, stream, column, time_ns):
    table = log.streams[stream]
    table = table.set_column(table.column_names.index(column), column, pa.array(time_ns))
    return replace(log, streams={**log.streams, stream: table})


def delayed(log, stream, late_s=0.0, drift_ppm=0.0, arrival_too=False):
    """The log with one stream's stamps late by a constant or an array, and gaining from then on."""
    for column in (STAMP, LOG_TIME) if arrival_too else (STAMP,):
        time_ns = log.times(stream, column)
        error_ns = np.asarray(late_s) * 1e9 + (time_ns - time_ns[0]) * drift_ppm / 1e6
        log = with_times(log, stream, column, time_ns + np.round(error_ns).astype(np.int64))
    return log


def error_ms(clocks, true_log, stream):
    """How far each corrected time is from the stamp before any fault was planted."""
    return (clocks.times[stream] - true_log.times(stream, STAMP)) / 1e6

"""The lake's tables. Their schemas are fixed, so a new sensor adds rows and never columns."""

import pyarrow as pa

from regrasp.core import schemas
from regrasp.core.schemas import FIGURES, LOG_ID, MEDIA, SPAN

SAMPLES = pa.schema(
    [
        LOG_ID,
        ("stream", pa.string()),
        ("channel", pa.string()),
        ("chunk", pa.int64()),
        ("type", pa.string()),
        ("floats", pa.list_(pa.float64())),
        ("integers", pa.list_(pa.int64())),
        ("texts", pa.list_(pa.string())),
    ]
)

SIGNALS = pa.schema(
    [
        LOG_ID,
        ("channel", pa.string()),
        *SPAN,
        ("time_ns", pa.list_(pa.int64())),
        *((field, pa.list_(pa.float64())) for field in ("last", "low", "high")),
        ("age_s", pa.list_(pa.float32())),
    ]
)

CLOCKS = pa.schema([LOG_ID, ("stream", pa.string()), ("corrected_ns", pa.list_(pa.int64()))])

STATED_LABELS = pa.schema(
    [field for field in schemas.LABELS if field.name not in ("episode_id", "log")]
)

CYCLES = pa.schema(
    [
        LOG_ID,
        *((name, pa.string()) for name in ("episode_id", "measure", "channel")),
        ("value", pa.float64()),
        ("values", pa.list_(pa.float64())),  # of the measure "motion", whose value is its step in s
    ]
)

ALERTS = pa.schema(
    [
        *((name, pa.string()) for name in ("kind", "robot", "log", "channel")),
        ("value", pa.float64()),
        *((name, pa.string()) for name in ("message", "episode_id", "log_id")),
    ]
)

TABLES: dict[str, pa.Schema] = {
    "streams": schemas.STREAMS,
    "samples": SAMPLES,
    "clocks": CLOCKS,
    "signals": SIGNALS,
    "episodes": schemas.EPISODES,
    "media": pa.schema([LOG_ID, *MEDIA]),
    "labels": STATED_LABELS,
    "derived": SAMPLES,
    "findings": schemas.FINDINGS,
    "figures": FIGURES,
    "cycles": CYCLES,
    "alerts": ALERTS,
}

"""The names of the flow's steps. The command line lists them without importing Dagster."""

ASSET_OF_STEP = {
    "ingest": "streams",
    "align": "episodes",
    "deidentify": "redacted_media",
    "label": "labels",
    "check": "quality",
    "release": "release",
    "train": "model",
    "evaluate": "evaluation",
    "register": "registration",
    "gate": "candidate",
}

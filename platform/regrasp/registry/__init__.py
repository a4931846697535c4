"""Models by name and version, in MLflow."""

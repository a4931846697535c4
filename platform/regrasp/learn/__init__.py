"""Train, score and register models."""

"""Honest scores for a model: on held-out groups, beside baselines, with intervals."""

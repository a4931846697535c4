"""Draft a scenario from nothing but a model file."""

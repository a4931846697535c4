"""Run each step on the logs that need it, and store what it returns."""

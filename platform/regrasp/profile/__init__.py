"""The profile: one robot set-up, as written in regrasp.toml."""

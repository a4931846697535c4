"""The built-in families. Each is registered by an entry point in the group `regrasp.models`."""

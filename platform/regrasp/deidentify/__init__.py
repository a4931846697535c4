"""De-identify frames, clouds and sound. This is the only step that stores media."""

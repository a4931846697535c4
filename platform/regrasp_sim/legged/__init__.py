"""The quadruped of dm_control trots up a ramp."""

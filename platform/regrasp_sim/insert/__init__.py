"""A gantry puts a square peg into a hole."""

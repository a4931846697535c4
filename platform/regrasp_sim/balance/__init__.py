"""A planar biped stands and holds a load level."""

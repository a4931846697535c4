"""Learn which recovery to choose and how to move, and try both in closed loop."""

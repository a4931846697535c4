"""Compare each cycle with its robot's own good cycles, and say what is changing."""

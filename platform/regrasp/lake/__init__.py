"""Delta tables and the releases made of their files."""

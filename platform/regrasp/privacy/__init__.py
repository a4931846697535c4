"""Keep names, places, pictures and sound out of the stored text and numbers."""

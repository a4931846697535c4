"""Held-out scores, references, closed loop and gates. It knows a model by its interface alone."""

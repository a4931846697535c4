"""Models: their interface, one module or folder for each family, and the choice among them."""

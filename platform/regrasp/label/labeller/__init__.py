"""A model that learns from the labels that people gave, and labels the rest."""

FEWEST_EXAMPLES = 3

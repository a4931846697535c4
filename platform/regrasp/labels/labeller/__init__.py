"""A model that learns from the labels that people gave, and labels the rest."""

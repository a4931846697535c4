"""A wheeled robot drives down an aisle."""

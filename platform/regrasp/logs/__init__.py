"""Find recordings and read them into Arrow tables."""

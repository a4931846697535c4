"""Logs kept as tables: CSV, xlsx and Parquet."""

"""Conversions between units."""

NS_PER_S = 1_000_000_000
MM_PER_M = 1000

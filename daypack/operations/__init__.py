"""Exporting events and erasures, and resending dead letters."""

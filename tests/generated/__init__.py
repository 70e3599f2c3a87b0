"""Writes specs and events from a seed, and compares their packets with `tests.reference.language`."""

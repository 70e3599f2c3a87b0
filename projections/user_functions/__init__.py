"""Calling a spec's own functions, which may raise or never return."""

"""Parses and checks events on their way into the log."""

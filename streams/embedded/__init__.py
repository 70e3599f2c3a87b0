"""The embedded back end, whose log is a SQLite file."""

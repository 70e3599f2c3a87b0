"""The formats of the events and commands that the log holds, and of positions in the log."""

"""Declaring sections and ladders, folding events into rows, and storing the views."""

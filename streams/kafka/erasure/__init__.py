"""Removes an erased user from the topics."""

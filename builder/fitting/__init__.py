"""Fits sections to a budget, by walking the ladder."""

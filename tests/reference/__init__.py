"""Slow and obvious answers to hold the product against. Nothing here imports Daypack."""

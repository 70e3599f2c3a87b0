"""Fits a packet to a budget, and serves it over HTTP."""

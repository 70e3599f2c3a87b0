"""Builds a packet, a page or a past packet from a user's views."""

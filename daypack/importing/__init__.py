"""Turns files and foreign records into events."""

"""Turns files, and records in other systems' formats, into events."""

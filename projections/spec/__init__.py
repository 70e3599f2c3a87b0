"""A whole spec: its ladder, privacy rules, time zone and sources."""

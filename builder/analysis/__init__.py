"""Explains and measures packets: `explain`, `margins`, `diff`, `check` and `events`."""

"""Item classes: their bounds, how an event's data is read into them, and how writes to a row merge."""

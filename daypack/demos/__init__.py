"""Generated users for the bundled specs. Each module has `USER`, `events(now)` and `inputs()`."""

"""Events as the log holds them, the commands beside them, and positions in the log."""

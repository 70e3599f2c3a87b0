"""A worker: the Faust agents that fill the log and fold it into views."""

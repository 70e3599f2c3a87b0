"""The two back ends, embedded and Kafka. Each keeps the log, and folds its events into views."""

"""Real brokers and real processes, for the tests and the benchmarks."""

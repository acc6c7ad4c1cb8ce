"""A rendered clip with known masks, for the demo, the tests and the benchmarks."""

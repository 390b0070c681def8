"""Real servers, cameras and data, for the tests and the benchmarks alike."""

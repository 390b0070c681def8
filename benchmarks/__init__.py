"""Each module measures one set of figures in docs/results.md: `python -m benchmarks.NAME`."""

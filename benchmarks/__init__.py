"""Time medmodels beside its peers, and check that their answers agree: `python -m benchmarks`."""

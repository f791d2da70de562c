"""Comparisons, ablations, benchmarks and submissions."""

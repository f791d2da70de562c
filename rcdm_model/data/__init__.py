"""Datasets, and the tools that prepare them."""

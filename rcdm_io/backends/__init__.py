"""Adapters for the codec libraries that several formats use."""

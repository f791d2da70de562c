"""Runs the sampler on arrays and tensors."""

"""Launchers and the training loop. Imports `models`, never the reverse."""

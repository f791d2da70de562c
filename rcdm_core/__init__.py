"""Utilities that the other packages share. None of them imports torch."""

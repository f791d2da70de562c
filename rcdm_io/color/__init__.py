"""Color spaces."""

"""Option files: parsed as data, validated, and completed as BasicSR expects them."""

"""`rcdm denoise`: from input paths to result files."""

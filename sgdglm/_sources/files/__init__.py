"""CSV and Parquet files: reading them, and keeping their rows on disk during a fit."""

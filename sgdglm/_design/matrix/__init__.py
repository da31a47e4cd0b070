"""The design matrix, which is never formed: its layout, its coordinates and its blocks."""

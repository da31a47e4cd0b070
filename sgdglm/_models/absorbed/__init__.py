"""Absorbed factors, as in `y ~ x | worker + firm`. docs/absorbed.md gives the method."""

"""Stochastic solvers. They see rows only through a source."""

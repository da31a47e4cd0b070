"""Objectives: the losses that solvers minimize, as sums over the rows of a source."""

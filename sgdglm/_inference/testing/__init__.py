"""Tests and intervals: by Wald's statistic, and by the likelihood ratio."""

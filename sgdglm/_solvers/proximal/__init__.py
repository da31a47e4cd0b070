"""Proximal steps, for a loss with a lasso or ridge penalty."""

"""Choosing a learning rate, a start and a delay from the data."""

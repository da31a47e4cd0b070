"""The values that a saved file is made of, for any layer that has something to save."""

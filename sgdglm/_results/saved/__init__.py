"""The parts of a saved fit, which docs/saved-format.md describes.

Each part has a function that writes it and one that reads and checks it. Every key is spelt out in
them, so that renaming a field of a class can't change the format.
"""

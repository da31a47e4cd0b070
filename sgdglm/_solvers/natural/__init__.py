"""The default method. Start with `method.py`."""

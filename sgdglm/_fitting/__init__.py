"""From a source, a family and options to plain numbers."""

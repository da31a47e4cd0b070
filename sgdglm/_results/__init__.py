"""The result that users hold."""

"""Margins and marginal effects: predictions and their slopes, averaged over rows."""

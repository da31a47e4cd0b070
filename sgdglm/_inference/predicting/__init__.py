"""What a fit says of single rows: predictions, residuals and held-out scores."""

"""Two-stage least squares, with or without absorbed factors."""

"""From variables and their levels to the columns of the design."""

"""From variables and their levels to the columns of the design, which together are a `Spec`."""

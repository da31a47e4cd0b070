"""Adding new rows to a fit, without its old ones. docs/new-rows.md gives the method."""

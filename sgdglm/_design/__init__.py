"""From a formula and raw columns to blocks of a design matrix."""

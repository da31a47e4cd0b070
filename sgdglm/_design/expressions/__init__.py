"""R's operators and functions, worked out on the columns of a data frame."""

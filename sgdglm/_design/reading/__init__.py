"""From a frame of raw columns to a chunk of variables, its rows to use, its levels and its scan."""

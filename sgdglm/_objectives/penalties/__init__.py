"""Terms that are added to the rows' loss."""

"""Where rows live, and the one view of them that solvers get."""

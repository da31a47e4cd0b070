"""Compiled loops over rows, and the threads that run them. Kernels trust their arguments."""

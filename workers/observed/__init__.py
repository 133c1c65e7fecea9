"""Real tracks as kernels read them, and what a fit of them asks of a family."""

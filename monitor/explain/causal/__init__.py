"""Credit along a causal graph."""

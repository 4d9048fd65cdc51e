"""Trees that are fitted to logged predictions, and stand in for a model whose file is not given."""

"""`monitor check`: whether config, model and traffic fit together."""

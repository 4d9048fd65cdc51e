"""A config with its database, models, traffic and baselines."""

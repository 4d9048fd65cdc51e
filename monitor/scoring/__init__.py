"""From a model's traffic to its baseline and daily sums, with no storage. The night and `analyze` share it."""

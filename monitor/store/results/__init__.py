"""The tables that hold baselines, daily sums and incidents."""

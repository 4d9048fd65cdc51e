"""Row values into mergeable daily sums."""

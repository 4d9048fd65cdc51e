"""What to act with: a gate before use, the cost of a page, and a challenger. Nothing here knows a storage."""

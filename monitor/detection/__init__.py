"""Daily sums into alarms."""

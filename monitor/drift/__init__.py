"""Evidently's daily drift tests. They are stored and exported, and never page."""

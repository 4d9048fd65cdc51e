"""Replays a model's history in memory, as it was and with faults put in."""

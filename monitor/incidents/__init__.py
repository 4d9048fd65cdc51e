"""Alarms into incidents: blame, kind and life cycle."""

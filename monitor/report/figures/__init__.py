"""Figures of the stored daily series."""

"""Turns files and source tables into checked frames of scored rows."""

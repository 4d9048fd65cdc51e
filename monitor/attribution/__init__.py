"""Splits each row's loss among the features."""

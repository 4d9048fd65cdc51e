"""Figures of explanations, drawn from plain numbers."""

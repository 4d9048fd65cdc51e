"""Exact values for trees: tables for shallow leaves, and a walk for the rest."""

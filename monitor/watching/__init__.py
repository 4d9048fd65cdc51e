"""Runs the detector over measured days, and makes its repairs in any rows. It knows no storage."""

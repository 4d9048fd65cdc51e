"""The losses, and their slopes between a row and a background row."""

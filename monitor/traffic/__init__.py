"""Files and source tables into checked frames."""

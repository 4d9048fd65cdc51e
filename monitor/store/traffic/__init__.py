"""The tables that hold ingested rows."""

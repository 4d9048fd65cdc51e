"""The incident, its tracker and its sentence. Nothing here reads rows or a model."""

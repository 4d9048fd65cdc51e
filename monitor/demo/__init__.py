"""A simulated hospital whose model breaks in three ways, and the project that catches it."""

"""What is frozen from a model's reference days."""

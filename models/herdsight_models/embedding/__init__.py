"""The embedding model's inputs and outputs."""

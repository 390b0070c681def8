"""Training and export of embedding models."""

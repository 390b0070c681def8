"""Losses, each called as `loss(embeddings, labels)`."""

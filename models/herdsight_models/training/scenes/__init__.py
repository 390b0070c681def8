"""Barn scenes, composed on the training device for both models."""

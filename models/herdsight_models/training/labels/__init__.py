"""Boxes as labelling tools export them."""

"""Identifying and enrolling still photos."""

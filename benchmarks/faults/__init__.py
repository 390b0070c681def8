"""Faults on purpose, against servers that these scripts start on loopback."""

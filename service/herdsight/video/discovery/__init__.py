"""Finds a device's streams from its address and credentials, without broadcasting."""

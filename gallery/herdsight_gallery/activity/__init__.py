"""Cameras and what they saw: sightings, snapshots, zones and uptime."""

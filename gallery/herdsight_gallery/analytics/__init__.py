"""Reports that are derived from sightings."""

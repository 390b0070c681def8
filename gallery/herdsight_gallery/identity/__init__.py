"""Identity of sightings: decisions, RFID reads and clustering."""

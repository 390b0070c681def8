"""Settings, logging, the data directory and the dependency container."""

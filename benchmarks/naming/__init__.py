"""How often the running service names a cow, over HTTP and with default settings."""

"""The HTTP interface. Routers parse and reply; the work is done elsewhere."""

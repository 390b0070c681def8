"""Camera workers on several machines, which Ray places and restarts."""

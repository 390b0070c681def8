"""The service's own records: jobs, keys, preferences, leases and the outbox."""

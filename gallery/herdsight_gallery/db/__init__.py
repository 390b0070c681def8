"""Connections, tables, locks and migrations, on SQLite or PostgreSQL."""

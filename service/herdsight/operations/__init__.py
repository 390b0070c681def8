"""Backup, restore, migration to PostgreSQL, and diagnostics."""

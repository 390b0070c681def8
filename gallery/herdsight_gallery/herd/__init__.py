"""Animals, their identifiers and their enrolled photos."""

class TableError(Exception):
    """The file cannot be read as one table."""

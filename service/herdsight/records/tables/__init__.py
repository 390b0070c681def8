"""Reading tables, and their cells, from text files and workbooks."""

"""Reading tables from text, Excel and R files, and writing files."""

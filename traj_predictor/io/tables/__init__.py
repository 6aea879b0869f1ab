"""Reading delimited text in any dialect into rows in seconds and metres."""

"""What a stored result is, where it lies in a table, and what it came from."""

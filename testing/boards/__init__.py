"""Cases as C: headers, tables, the runner and its logs."""

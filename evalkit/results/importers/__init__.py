"""Other tools' results as runs, one file for each format."""

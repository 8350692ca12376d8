"""The public functions, which the command and the notebooks call."""

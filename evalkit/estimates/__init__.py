"""Numbers in, estimates out: no I/O and no evalkit types. Import the module you need."""

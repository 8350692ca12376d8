"""Results as plain sentences, terminal text and JSON. Nothing here loads a heavy package."""

"""Results as plain sentences, terminal text and JSON. A verdict's load no heavy package."""

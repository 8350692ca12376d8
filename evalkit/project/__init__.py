"""How a repository takes evalkit up."""

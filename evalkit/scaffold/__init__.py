"""The files that `evalkit init` hands out: a starter project, and a GitHub workflow."""

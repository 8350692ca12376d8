"""Where it got worse, since when, and against what else."""

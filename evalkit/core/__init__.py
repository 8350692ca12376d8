"""What a case, a trial, a run, a night, a setting and an error are."""

"""`blame`: which edit or commit made some cases fall. The search itself is in `estimates/blame`."""

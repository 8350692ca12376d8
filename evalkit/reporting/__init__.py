"""All that people look at: frames, plots, pages and summaries. It explains decisions, and makes none."""

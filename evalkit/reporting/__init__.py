"""All that people look at: frames, plots, pages and summaries. It explains decisions, and makes none."""

import lazy_loader

# These three modules are public names, which `evalkit` looks up here.
__getattr__, _, _ = lazy_loader.attach(__name__, ["parameters", "plots", "sections"])

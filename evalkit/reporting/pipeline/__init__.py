"""From a notebook to one HTML file: papermill executes it, and nbconvert lays out its outputs."""

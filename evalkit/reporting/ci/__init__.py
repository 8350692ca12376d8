"""Results for CI: Markdown, JUnit XML, CSV, and GitHub's step summary and annotations."""

"""Results for a terminal or a pipe: text, Markdown, CSV and JSON."""

"""Each report as a JSON document and as a page for the terminal or Markdown."""

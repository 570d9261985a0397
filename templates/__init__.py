"""The Jinja templates of everything that opgap writes."""

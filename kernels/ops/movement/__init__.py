"""These operators move elements, or only relabel them, and keep every bit."""

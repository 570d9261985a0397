"""Each output element depends on the input elements at its own position."""

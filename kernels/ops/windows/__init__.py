"""These operators slide a window over the spatial axes."""

"""These operators combine the elements along whole axes."""

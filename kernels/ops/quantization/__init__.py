"""These operators convert between real numbers and narrow codes."""

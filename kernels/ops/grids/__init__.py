"""These operators compute their output from positions in it."""

"""These operators make and transform signals."""

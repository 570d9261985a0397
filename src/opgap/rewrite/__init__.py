"""How a gap becomes a change: plan, edit, read back, and hand over."""

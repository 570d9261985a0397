"""Follows a type that a kernel has, the sibling, through its source, to find what a new type would need there."""

"""Follows what a default session does to a graph before it places the nodes."""

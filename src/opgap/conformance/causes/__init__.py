"""Turns many failures into a few causes, each with a small case that has failed alone."""

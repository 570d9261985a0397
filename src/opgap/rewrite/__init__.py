"""Turns gaps into changes, writes those as a patch, reads the patch back, and hands it over."""

"""This family is Resize, in all its modes."""

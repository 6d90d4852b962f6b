"""A table as training and evaluation read it."""

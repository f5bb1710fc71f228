"""A body in, a decision out."""

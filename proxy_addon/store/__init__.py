"""The block log, grants and unblock requests."""

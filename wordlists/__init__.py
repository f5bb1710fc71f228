"""Weighted phrase files, one per language."""

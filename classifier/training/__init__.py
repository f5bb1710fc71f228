"""Fitting and evaluation."""

"""Derivatives of ordinary Python and NumPy code."""

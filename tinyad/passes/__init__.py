"""Rewrites of IR that keep its meaning."""

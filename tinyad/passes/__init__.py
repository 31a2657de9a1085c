"""Rewrites that keep a function's meaning. Each takes a `Function` and changes it in place."""

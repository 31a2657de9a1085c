"""Turns Python into IR, by partial evaluation of its syntax tree."""

"""Prepares IR for the back ends."""

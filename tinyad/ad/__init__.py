"""Expands `ad.forward` and `ad.reverse` into ordinary IR."""

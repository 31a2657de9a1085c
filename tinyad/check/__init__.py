"""Oracles for derivatives, which share no rule with the compiler."""

"""Forward and reverse differentiation of IR."""

"""NumPy, math and the builtins, written on a few intrinsics."""

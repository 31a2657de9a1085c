"""The last rewrites before a back end: they settle how parallel loops, sums and memory will run."""

"""Python to IR, by partial evaluation of the syntax tree.

A value is static (any Python object) or staged (an IR value, see `values`). Calls are inlined, and branches on static
values fold. What NumPy, `math` and the builtins mean is looked up in `registry`, which `tinyad.lib` fills.
"""

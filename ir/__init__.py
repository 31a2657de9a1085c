"""A small SSA IR with regions, in MLIR's spelling. `docs/ir.md` is its reference."""

"""Calls to math functions."""

from __future__ import annotations

from collections.abc import Sequence

from tinyad.runtime.cpu.llvm_text import Reg

# Without `nobuiltin`, LLVM would rewrite some calls and not others, and a recomputed value could differ.
_PURE = "nobuiltin willreturn speculatable memory(none)"


def call_math(name: str, operands: Sequence[Reg], in_loop: bool) -> Reg:
    first = operands[0]
    return first.code.call(first.type, name + "f" * (first.type == "float"), *operands, traits=_PURE)

"""`c += a @ b` for any strides: plain loops for tiny products, and BLAS for the rest."""

from __future__ import annotations

from typing import NamedTuple

from tinyad.runtime.cpu.llvm_text import WORD, Module, Procedure, Reg
from tinyad.runtime.cpu.support.records import UNMANAGED, Block

BLAS_ROUTINES = {"double": "dgemm", "float": "sgemm"}

_ITEM_SIZES = {"double": 8, "float": 4}
_MOST_PRODUCTS_WITHOUT_BLAS = 64
_LARGEST_BLAS_INT = 2**31 - 1


class _Matrix(NamedTuple):
    """The words of a descriptor of rank 2."""

    block: Reg
    data: Reg
    rows: Reg
    columns: Reg
    row_stride: Reg
    column_stride: Reg

    @staticmethod
    def read(descriptor: Reg) -> _Matrix:
        return _Matrix(*(descriptor.word(k).load("ptr" if k < 2 else "i64") for k in range(len(_Matrix._fields))))

    def transposed(self) -> _Matrix:
        return _Matrix(self.block, self.data, self.columns, self.rows, self.column_stride, self.row_stride)

    def at(self, row: Reg, column: Reg, element: str) -> Reg:
        return self.data.offset(row * self.row_stride + column * self.column_stride, element)

    def leading(self) -> Reg:
        """The distance between columns, as BLAS wants it."""
        return self.columns.equals(1).select(self.rows, self.column_stride)

    def is_column_major(self) -> Reg:
        has_unit_stride = self.row_stride.equals(1) | self.rows.equals(1)
        return has_unit_stride & (self.leading() >= self.rows) & (self.leading() <= _LARGEST_BLAS_INT)


def _choose(condition: Reg, first: _Matrix, second: _Matrix) -> _Matrix:
    return _Matrix(*map(condition.select, first, second))


def matmul_library() -> Module:
    module = Module()
    for element in BLAS_ROUTINES:
        _copy(module, element)
        _matmul(module, element)
    return module


def _copy(module: Module, element: str) -> None:
    types = ["ptr", "ptr", "i64", "i64", "i64", "i64"] * 2
    code, words = module.define(f"copy_{element}", "void", *types, linkage="internal", attributes="noinline optsize")
    source, target = _Matrix(*words[:6]), _Matrix(*words[6:])
    with code.counting(0, source.rows) as row, code.counting(0, source.columns) as column:
        target.at(row, column, element).store(source.at(row, column, element).load(element))


def _packed(code: Procedure, context: Reg, matrix: _Matrix, element: str) -> _Matrix:
    """The matrix, or a copy of it where BLAS cannot follow its strides. Only a copy has a block to release."""
    parts = [code.variable(part) for part in matrix._replace(block=context.like(UNMANAGED))]
    with code.when(~(matrix.is_column_major() | matrix.transposed().is_column_major())):
        count = (matrix.rows * matrix.columns).intrinsic("umin", 1 << 56)
        block = code.call("ptr", "tinyad_allocate", context, count * _ITEM_SIZES[element])
        with code.when(block.equals(0)):
            code.give(1)
        copy = _Matrix(block, block[Block.DATA], matrix.rows, matrix.columns, matrix.columns, code.constant(1))
        code.run(f"copy_{element}", *matrix, *copy)
        for variable, part in zip(parts, copy, strict=True):
            variable.set(part)
    return _Matrix(*(variable.get() for variable in parts))


def _matmul(module: Module, element: str) -> None:
    """Takes three descriptors in a row. Returns whether memory ran out."""
    code, (context, descriptors) = module.define(f"tinyad_matmul_{element}", "i1", "ptr", "ptr", attributes="optsize")
    a, b, c = (_Matrix.read(descriptors.offset(k * WORD * len(_Matrix._fields))) for k in range(3))
    with code.when(c.rows.equals(0) | c.columns.equals(0) | a.columns.equals(0)):
        code.give(0)
    longest = c.rows.intrinsic("smax", c.columns).intrinsic("smax", a.columns)
    is_tiny = (longest <= _MOST_PRODUCTS_WITHOUT_BLAS) & (c.rows * c.columns * a.columns <= _MOST_PRODUCTS_WITHOUT_BLAS)
    with code.when(is_tiny | (longest > _LARGEST_BLAS_INT)):
        with code.counting(0, c.rows) as i, code.counting(0, c.columns) as j:
            total = code.variable(code.constant(0, element))
            with code.counting(0, a.columns) as k:
                total.set(total.get() + a.at(i, k, element).load(element) * b.at(k, j, element).load(element))
            target = c.at(i, j, element)
            target.store(target.load(element) + total.get())
        code.give(0)
    packed = [_packed(code, context, matrix, element) for matrix in (a, b, c)]
    _call_blas(code, element, *packed)
    with code.when(packed[2].block.differs(UNMANAGED)):
        code.run(f"copy_{element}", *packed[2], *c)
    for matrix in packed:
        code.run("tinyad_release", context, matrix.block)
    code.give(0)


def _call_blas(code: Procedure, element: str, a: _Matrix, b: _Matrix, c: _Matrix) -> None:
    def by_reference(value: Reg) -> Reg:
        return code.variable(value.cast("trunc", "i32") if value.type == "i64" else value).address

    # BLAS writes by columns, so for a result in rows it computes the transpose, b.T @ a.T.
    as_given = c.is_column_major()
    a, b = _choose(as_given, a, b.transposed()), _choose(as_given, b, a.transposed())
    c = _choose(as_given, c, c.transposed())
    letters, factors = [], []
    for factor in (a, b):
        upright = factor.is_column_major()
        letters.append(by_reference(upright.select(ord("N"), ord("T")).cast("trunc", "i8")))
        factors += [factor.data, by_reference(upright.select(factor.leading(), factor.transposed().leading()))]
    one = by_reference(code.constant(1, element))
    sizes = map(by_reference, (c.rows, c.columns, a.columns))
    code.run(BLAS_ROUTINES[element], *letters, *sizes, one, *factors, one, c.data, by_reference(c.leading()))

"""Writes random expressions over the variables in scope. They stay in bounds, and away from every singularity."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from random import Random
from typing import Any, NamedTuple

Shape = tuple[str, ...]
"""The names of an array's extents: "n", "m" or "3"."""

CONSTANTS = ("0.5", "-0.75", "1.25", "0.0", "1.0", "2.0", "-0.3")
THRESHOLDS = ("0.137", "-0.219", "0.583")  # no constant expression comes near these, so rounding decides no branch
UNARY = (
    "np.sin({0})",
    "np.cos({0})",
    "np.tanh({0})",
    "np.exp(-{0} ** 2)",
    "np.sqrt(1.5 + {0} ** 2)",
    "np.log(2.0 + np.sin({0}))",
    "np.abs({0})",
    "(-{0})",
    "(0.5 * {0} ** 2)",
)
BINARY = (
    *["({0} * {1})"] * 4,
    *["({0} + {1})"] * 2,
    "({0} - {1})",
    "({0} / (1.5 + {1} ** 2))",
    "np.maximum({0}, {1})",
)


class Index(NamedTuple):
    """An integer variable with `margin <= name < extent - margin`."""

    name: str
    extent: str
    margin: int = 0


@dataclass(frozen=True)
class Scope:
    scalars: list[str]
    arrays: dict[str, Shape]
    indices: list[Index] = field(default_factory=list)
    repeats: int = 1  # how often code here may run
    depth: int = 0
    in_loop: bool = False

    def nested(self, index: Index | None = None, trips: int = 0) -> "Scope":
        """The scope of a branch, or of a loop with that many trips."""
        return replace(
            self,
            scalars=list(self.scalars),
            arrays=dict(self.arrays),
            indices=[*self.indices, *([index] if index else [])],
            repeats=self.repeats * max(trips, 1),
            depth=self.depth + 1,
            in_loop=self.in_loop or trips > 0,
        )


class Expressions:
    def __init__(self, random: Random, n: int, m: int, max_repeats: int) -> None:
        self.random, self.sizes, self.max_repeats = random, {"n": n, "m": m, "3": 3}, max_repeats

    def pick(self, *options: Any) -> Any:
        return self.random.choice(options)

    def chance(self, percent: int) -> bool:
        return self.random.randrange(100) >= 100 - percent

    def first_of(self, *writers: Callable[[], Any]) -> Any:
        """What one of the writers gives. A writer gives None if it does not apply, which the first never does."""
        return self.pick(*writers)() or self.pick(*writers)() or writers[0]()

    def affords(self, scope: Scope, shape: Shape) -> bool:
        return scope.repeats * math.prod(self.sizes[extent] for extent in shape) <= 10 * self.max_repeats

    def named(self, scope: Scope, shape: Shape) -> str | None:
        names = [name for name, own in scope.arrays.items() if own == shape]
        return self.pick(*names, *names[-2:]) if names else None

    def some_shape(self, scope: Scope) -> Shape:
        return self.pick(*[shape for shape in scope.arrays.values() if self.affords(scope, shape)] or [("m",)])

    # Subscripts and conditions

    def index(self, scope: Scope, extent: str) -> str:
        own = [index for index in scope.indices if index.extent == extent]
        if own and not self.chance(12):
            i, _, margin = self.pick(*own, own[-1])
            if not self.chance(45):
                return i
            if margin and not self.chance(25):
                return self.pick(f"{i} + 1", f"{i} - 1")
            gathered = f"idx[{i}]" if extent == "n" else f"-1 - {i}"
            wrapped = (f"{i} - 1", f"{i} - 2", f"({i} + 1) % {extent}", f"({i} - 1) % {extent}")
            clamped = (f"min({i} + 1, {extent} - 1)", f"max({i} - 1, 0)")
            return self.pick(*wrapped, *clamped, gathered, f"{extent} - 1 - {i}", f"{i} // 2")
        if scope.indices and self.chance(50):
            i, j = (self.pick(*scope.indices).name for _ in range(2))
            return self.pick(f"{i} % {extent}", f"({i} + {j}) % {extent}")
        return self.pick("0", "1", "2", "-1", f"k % {extent}")

    def element(self, scope: Scope) -> str:
        walked = {index.extent for index in scope.indices}
        names = [name for name, shape in scope.arrays.items() for _ in range(1 + 3 * walked.issuperset(shape))]
        name = self.pick(*names)
        return f"{name}[{', '.join(self.index(scope, extent) for extent in scope.arrays[name])}]"

    def condition(self, scope: Scope) -> str:
        if self.chance(12):
            return f"({self.condition(scope)} {self.pick('and', 'or', 'and not')} {self.condition(scope)})"
        if scope.indices and self.chance(40):
            (i, extent, _), j = self.pick(*scope.indices), self.pick(*scope.indices).name
            return self.pick(f"{i} % 2 == 0", f"{i} > 0", f"{i} < {extent} - 1", f"{i} != {j} - 1", f"{i} >= k")
        if self.chance(12):
            return self.pick("k > 1", "k > 2")
        return f"{self.scalar(scope, self.pick(0, 0, 1))} {self.pick('>', '<')} {self.pick(*THRESHOLDS)}"

    # Numbers

    def scalar(self, scope: Scope, depth: int = 2) -> str:
        if depth == 0:
            if self.chance(10):
                return f"({self.pick(*CONSTANTS, *(f'0.1 * {index.name}' for index in scope.indices))})"
            return self.pick(*scope.scalars) if self.chance(30) else self.element(scope)

        def part() -> str:
            return self.scalar(scope, self.random.randrange(depth))

        def rare() -> str | None:
            return self.first_of(
                lambda: f"({part()} if {self.condition(scope)} else {part()})",
                lambda: f"{self.pick('max', 'min')}({part()}, {part()})",
                lambda: self.reduction(scope, depth - 1),
            )

        binary = [lambda: self.pick(*BINARY).format(part(), part())] * 4
        return self.first_of(*binary, lambda: self.pick(*UNARY).format(part()), rare)

    def reduction(self, scope: Scope, depth: int) -> str:
        shape = self.some_shape(scope)
        if len(shape) == 1 and self.chance(30):
            return f"({self.array(scope, shape, 0)} @ {self.array(scope, shape, depth)} / {shape[0]})"
        return f"np.{self.pick('mean', 'mean', 'sum', 'max')}({self.array(scope, shape, depth)})"

    # Arrays

    def view(self, scope: Scope, shape: Shape) -> str:
        """Memory of a variable, which can be written."""

        def whole() -> str | None:
            return self.named(scope, shape)

        def reversed_() -> str | None:
            return (name := whole()) and name + self.pick("[::-1]", "[..., ::-1]")

        def transposed() -> str | None:
            return (name := self.named(scope, shape[::-1])) and len(shape) == 2 and f"{name}.T"

        def line() -> str | None:
            matrices = [(name, own) for name, own in scope.arrays.items() if len(own) == 2]
            rows = [f"{name}[{self.index(scope, own[0])}]" for name, own in matrices if own[1:] == shape]
            columns = [f"{name}[:, {self.index(scope, own[1])}]" for name, own in matrices if own[:1] == shape]
            return self.pick(*rows, *columns) if rows or columns else None

        found = self.first_of(whole, whole, whole, whole, reversed_, transposed, line)
        return found or line() or transposed() or "x[:3]"  # only this shape may have no variable

    def window(self, trims: tuple[int, ...]) -> str:
        """A subscript that makes each axis shorter by its trim."""
        starts = [self.random.randint(0, trim) for trim in trims]
        slices = [f"{start or ''}:{start - trim or ''}" for start, trim in zip(starts, trims, strict=True)]
        return f"[{', '.join(slices)}]" if any(trims) else ""

    def array(self, scope: Scope, shape: Shape, depth: int = 2, trims: tuple[int, ...] = ()) -> str:
        if depth == 0:
            return self.view(scope, shape) + self.window(trims)

        def part() -> str:
            return self.array(scope, shape, self.random.randrange(depth), trims)

        def binary() -> str:
            operands = [part(), self.scalar(scope, 0) if self.chance(25) else part()]
            return self.pick(*BINARY).format(*operands[:: self.pick(1, -1)])

        def structured() -> str | None:
            found = (self.vector if len(shape) == 1 else self.matrix)(scope, shape, depth - 1)
            return found and found + self.window(trims)

        def unary() -> str:
            if self.chance(20):
                return f"np.where({part()} > {self.pick(*THRESHOLDS)}, {part()}, {part()})"
            return self.pick(*UNARY).format(part())

        return self.first_of(binary, binary, binary, unary, structured)

    def vector(self, scope: Scope, shape: Shape, depth: int) -> str | None:
        (extent,) = shape
        other = "m" if extent == "n" else self.pick("n", "m")
        if extent == "3" or not self.affords(scope, (extent, other)) or self.chance(35):
            source = self.array(scope, shape, depth)
            gathered = f"{source}[idx]" if extent == "n" else f"{source}.copy()"
            return self.pick(
                gathered, f"np.roll({source}, {self.pick(1, -1, 'k')})", f"(np.cumsum({source}) / {extent})"
            )
        axis = self.pick(0, 1)
        matrix = self.array(scope, (extent, other) if axis else (other, extent), depth)
        if self.chance(50):
            return f"np.{self.pick('mean', 'sum', 'max')}({matrix}, axis={axis})"
        factors = [matrix, self.array(scope, (other,), depth)]
        return "({} @ {} / {})".format(*factors[:: 1 if axis else -1], other)

    def matrix(self, scope: Scope, shape: Shape, depth: int) -> str | None:
        rows, columns = shape
        inner = self.pick("n", "m") if shape == ("m", "m") else "m"
        if self.chance(50) and self.affords(scope, (rows, inner)):
            left, right = self.array(scope, (rows, inner), depth), self.array(scope, (inner, columns), depth)
            return f"({left} @ {right} / {inner})"
        column = self.array(scope, (rows,), depth) + "[:, None]"
        return self.pick(*BINARY).format(column, self.array(scope, self.pick(shape, (columns,)), depth))

"""Adds whole algorithms to the random functions, which chance alone would seldom put together."""

from tests.generated.expressions import THRESHOLDS, Index, Scope, Shape
from tests.generated.statements import Lines, Statements, indented


def shifted(index: str, offset: int) -> str:
    return f"{index} {'+' if offset > 0 else '-'} {abs(offset)}" if offset else index


class Algorithms(Statements):
    def algorithm(self, scope: Scope) -> Lines | None:
        sweeps = [self.stencil, self.stencil, self.recurrence, self.recurrence, self.pairs, self.matrix_vector]
        others = [self.independent_iterations, self.independent_iterations, self.factorization]
        return self.pick(*sweeps, *others, self.guarded_updates, self.guarded_updates, self.growing_list, self.helper)(
            scope
        )

    def fits(self, scope: Scope, shape: Shape) -> bool:
        """Whether plain Python can afford a loop nest over the shape."""
        repeats = scope.repeats
        for extent in shape:
            repeats *= self.sizes[extent]
        return repeats <= 2 * self.max_repeats

    def nest(self, scope: Scope, shape: Shape, bounds: list[str], margin: int) -> tuple[list[str], Lines, Scope]:
        """The indices, the indented headers, and the scope inside them."""
        indices, headers = [self.fresh("i") for _ in shape], []
        for depth, (i, extent) in enumerate(zip(indices, shape, strict=True)):
            headers.append("    " * depth + f"for {i} in range({bounds[depth].format(extent)}):")
            scope = scope.nested(Index(i, extent, margin), self.sizes[extent])
        return indices, headers, scope

    def neighbour(self, array: str, indices: list[str], reach: int = 1) -> str:
        return f"{array}[{', '.join(shifted(i, self.random.randint(-reach, reach)) for i in indices)}]"

    def stencil(self, scope: Scope) -> Lines | None:
        """Reads neighbours in one array, and writes or sums elsewhere. The adjoint scatters."""
        shape = self.pick(("n",), ("n", "m"), ("n", "m"))
        if not self.fits(scope, shape):
            return None
        reach, source, out = self.pick(1, 1, 2), self.named(scope, shape), self.fresh("u")
        indices, headers, inner = self.nest(scope, shape, [f"{reach}, {{}} - {reach}"] * 2, reach)
        a, b, c, d = (self.neighbour(source, indices, reach) for _ in range(4))
        linear = f"0.25 * ({a} + {b} + {c} + {d})"
        value = self.pick(linear, f"{a} * {b} - 0.5 * {c}", f"np.sin({a} - {b}) * {self.scalar(inner, 0)} + 0.5 * {c}")
        store = f"{out}[{', '.join(indices)}] = {value}"
        body = self.pick(store, store, f"{self.neighbour(out, indices, reach)} += {value}", f"s += ({value}) / n")
        scope.arrays[out] = shape
        ending = self.pick([], [f"{source}[:] = {out}"], [f"{source}, {out} = {out}, {source}"])
        return [f"{out} = {source}.copy()", *headers, "    " * len(shape) + body, *ending]

    def recurrence(self, scope: Scope) -> Lines | None:
        """Sweeps a grid in place, as Gauss-Seidel and dynamic programming do."""
        shape = self.pick(("n", "m"), ("n", "m"), ("m", "m"))
        if not self.fits(scope, shape):
            return None
        u, y = self.named(scope, shape), self.fresh("t")
        bounds = [self.pick(*["1, {} - 1"] * 5, "{} - 2, 0, -1") for _ in shape]
        (i, j), (rows, columns), inner = self.nest(scope, shape, bounds, 1)
        a, b, left = self.neighbour(u, [i, j]), self.neighbour(u, [i, j]), f"{u}[{i}, {j} - 1]"
        other = self.pick(f"{self.pick(*[name for name, own in scope.arrays.items() if own == shape])}[{i}, {j}]", "p")
        value = self.pick(
            f"0.25 * ({a} + {b} + {left} + {other})",
            f"0.5 * np.sin({a} * {left}) + 0.5 * {other}",
            f"0.5 * min({a}, {left}) + 0.25 * {b} * {self.scalar(inner, 0)}",
        )
        if self.chance(70):
            return [rows, columns, f"        {u}[{i}, {j}] = {value}"]
        steps = [f"{y} = 0.5 * np.tanh({y}) + 0.5 * ({value})", f"{u}[{i}, {j}] = {y}"]
        return [rows, f"    {y} = {other.replace(j, '0')}", columns, *indented(indented(steps)), f"    s += {y} / n"]

    def pairs(self, scope: Scope) -> Lines | None:
        """A triangular nest, which sums a potential or adds forces to both partners."""
        extent = "n" if self.fits(scope, ("n", "n")) else "m"
        if not self.fits(scope, (extent, extent)):
            return None
        i, j, d, out = map(self.fresh, "iitu")
        points = self.pick("x[{}]", "A[{}, 1]") if extent == "n" else self.pick("A[1, {}]", "W[{}, 0]")
        body = [f"{d} = {points.format(i)} - {self.pick('p * ', '')}{points.format(j)}"]
        forces = [f"{out}[{i}] += np.sin({d}) / {extent}", f"{out}[{j}] -= np.sin({d}) / {extent}"]
        body += self.pick(forces, [f"s += np.exp(-{d} * {d}) / {extent} ** 2"])
        if self.chance(30):
            body[1:] = [f"if {d} < 0.583:", *indented(body[1:])]
        scope.arrays[out] = (extent,)
        partners = f"for {j} in range({self.pick(i, f'{i} + 1, {extent}', f'{i} + 1')}):"
        nest = [f"for {i} in range({extent}):", *indented([partners, *indented(body)])]
        return [f"{out} = np.zeros({extent})", *nest]

    def matrix_vector(self, scope: Scope) -> Lines | None:
        """A product with a matrix or its transpose, written out by elements or by rows."""
        if not self.fits(scope, ("n", "m")):
            return None
        i, j, y, v, out = map(self.fresh, "iituu")
        matrix, (kept, summed) = self.named(scope, ("n", "m")), self.pick("nm", "mn")
        start = [f"{v} = {self.array(scope, (summed,), 1)} / {summed}", f"{out} = np.zeros({kept})"]
        scope.arrays[out] = (kept,)
        row, columns = f"{matrix}[{i}]", f"for {j} in range(m):"
        if kept == "n":
            by_elements = [f"{y} = 0.0", columns, f"    {y} += {row}[{j}] * {v}[{j}]", f"{out}[{i}] = np.tanh({y})"]
            by_rows = [f"{out}[{i}] = {self.pick(f'{row} @ {v}', f'np.sum(np.sin({row}) * {v})')}"]
        else:
            by_elements = [columns, f"    {out}[{j}] += {matrix}[{i}, {j}] * {v}[{i}]"]
            by_rows = [f"{out} += {row} * {v}[{i}]"]
        return [*start, f"for {i} in range(n):", *indented(self.pick(by_elements, by_elements, by_rows))]

    def guarded_updates(self, scope: Scope) -> Lines | None:
        """An innermost loop whose branch exchanges, counts or keeps an extreme. Vector code has to mask it."""
        shape = self.pick(("n",), ("n",), ("n", "m"))
        if not self.fits(scope, shape):
            return None
        indices, headers, _ = self.nest(scope, shape, ["{}"] * 2, 0)
        names = [name for name, own in scope.arrays.items() if own == shape]
        y, old, count, out = map(self.fresh, "tttu")

        def element() -> str:
            return f"{self.pick(*names)}[{', '.join(indices)}]"

        def arm() -> Lines:
            a, b = element(), element()
            exchange = [f"{old} = {a}", f"{a} = {y}", f"{y} = {old}"]
            extreme = [f"{y} = {self.pick('max', 'min')}({y}, {a})"]
            others = ([f"{a}, {b} = {b}, {a}"], [f"{y} = {a}"], [f"{a} = {y} * {b}"], [f"{a} += 0.5 * {y}"])
            return indented([*self.pick(exchange, exchange, extreme, *others), *[f"{count} += 1"] * self.chance(30)])

        is_carried, start = self.chance(35), f"{y} = {self.pick('p', '0.5')}"
        body = [] if is_carried else [f"{y} = {self.pick(element(), f'p * {element()}', '0.5')}"]
        for _ in range(self.pick(1, 1, 2)):
            body += [f"if {element()} {self.pick('<', '>')} {self.pick(*THRESHOLDS)}:", *arm()]
            body += ["else:", *arm()] if self.chance(35) else []
        body += self.pick(*[[f"{out}[{', '.join(indices)}] = {y}"]] * 2, [f"s += {y} * {element()} / n"], [])
        for _ in shape:
            body = indented(body)
        scope.arrays[out] = shape
        setup = [start, f"{count} = 0", f"{out} = np.zeros(({', '.join(shape)},))"]
        return [*setup, *headers, *body, f"s += p * {count} / n" + f" + {y}" * is_carried]

    def growing_list(self, scope: Scope) -> Lines | None:
        """Each item is made from the last. An array in the list is a reference, so later writes show through."""
        items, i = self.fresh("u"), self.fresh("i")
        inner = scope.nested(Index(i, "3"), 3)
        if self.chance(50):
            first, item = self.scalar(scope, 1), f"np.sin({items}[-1]) * {self.scalar(inner, 1)}"
            summary = self.pick(f"sum({items})", f"np.mean(np.sin(np.array({items})))", f"{items}[1] * {items}[-1]")
        else:
            shape = self.some_shape(scope)
            first = self.array(scope, shape, 1)
            item = self.pick(f"np.sin({items}[-1]) * {self.array(inner, shape, 0)}", self.view(inner, shape))
            summary = f"np.mean({items}[1] * {items}[-1])"
        body = [*indented([f"{items}.append({item})"]), *(self.block(inner) if self.chance(50) else [])]
        return [f"{items} = [{first}]", f"for {i} in range(k):", *body, f"s += {summary}"]

    def helper(self, scope: Scope) -> Lines | None:
        """A local function that may write its arguments, called on memory that may overlap."""
        shape = self.some_shape(scope)
        name, a, b = map(self.fresh, "guu")
        inner = Scope(["s", "p"], scope.arrays | {a: shape, b: shape}, [], 2 * scope.repeats, scope.depth + 1)
        body = [*self.block(inner), *indented([f"return s + {self.scalar(inner, 1)}"])]
        parameters = ", ".join([*scope.arrays, "p", "s"])
        calls = [
            f"s = {name}({self.view(scope, shape)}, {self.view(scope, shape)}, {parameters})"
            for _ in range(self.pick(1, 2))
        ]
        return [f"def {name}({a}, {b}, {parameters}):", *body, *calls]

    def independent_iterations(self, scope: Scope) -> Lines | None:
        """A sum of terms or a map, in which each iteration works on a number and an array of its own."""
        if not (extent := self.loop_extent(scope)):
            return None
        header, outer = self.header(scope, extent)
        reads = Scope([name for name in outer.scalars if name != "s"], outer.arrays, outer.indices, outer.repeats)
        i, j, y, own, out = outer.indices[-1].name, *map(self.fresh, "ittu")
        body = [f"{y} = {self.scalar(reads, 1)}"]
        if self.chance(50):
            body += [f"{own} = {self.array(reads, ('m',), 1)}"]
            reads.arrays[own] = ("m",)
        inner = reads.nested(Index(j, "3"), 3)
        steps = [f"{y} = 0.7 * np.sin({y} + {self.scalar(inner, 1)})"]
        if own in reads.arrays:
            steps += [self.pick(f"{own}[{j}] *= {y}", f"{own} = np.cos({own} * {y})"), f"{y} += {own}[{j} - 1]"]
        if self.chance(50):
            body += [f"{j} = 0", f"while abs({y}) > 0.137 and {j} < 3:", *indented([*steps, f"{j} += 1"])]
        else:
            body += [f"for {j} in range(k):", *indented(steps)]
        if self.chance(50):
            return [header, *indented([*body, f"s += {y} * {self.scalar(reads, 0)} / {extent}"])]
        scope.arrays[out] = (extent,)
        store = self.pick(f"{out}[{i}] = {y}", f"{out}[{self.index(reads, extent)}] += {y}")
        return [f"{out} = np.zeros({extent})", header, *indented([*body, store])]

    def factorization(self, scope: Scope) -> Lines | None:
        """Elimination in place, by elements or by slices."""
        if scope.repeats * self.sizes["m"] ** 3 > 2 * self.max_repeats:
            return None
        shape: Shape = ("m", "m")
        u, i, j, h = map(self.fresh, "uiii")
        start = f"{u} = {self.pick(self.array(scope, shape, 0), '0.5 * W')} + A.T @ A / n"
        scope.arrays[u] = shape
        pivot = f"(1.5 + {u}[{i}, {i}] ** 2)"
        rows = [f"for {j} in range({i} + 1, m):", f"    {u}[{j}, {i}] /= {pivot}"]
        body = self.pick(
            [*rows, f"    for {h} in range({i} + 1, m):", f"        {u}[{j}, {h}] -= {u}[{j}, {i}] * {u}[{i}, {h}]"],
            [*rows, f"    {u}[{j}, {i} + 1 :] -= {u}[{j}, {i}] * {u}[{i}, {i} + 1 :]"],
            [f"for {j} in range({i} + 1):", f"    {u}[{i}, {j}] -= {u}[{i}, :{j}] @ {u}[{j}, :{j}] / {pivot}"],
            [f"{u}[{i} + 1 :, {i} :] -= {u}[{i} + 1 :, {i}, None] * {u}[{i}, {i} :] / {pivot}"],
        )
        return [start, f"for {i} in range(m):", *indented(body)]

"""Writes the kernels of a plan in CUDA C.

Teams of threads stride over the points of a parallel nest, neighbours along its last axis. Each thread keeps its own
partial sums, which are added up by warp shuffles, and then by one atomic for each block.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import PurePath

from tinyad.ir.core import Block, Op, Value, used_values, walk
from tinyad.ir.definition import OpDef, accessed
from tinyad.ir.ops import affine, cache, cf, memref, scf
from tinyad.runtime.cuda import scalars
from tinyad.runtime.cuda.memory import Memory
from tinyad.runtime.cuda.nests import levels, loops_marked
from tinyad.runtime.cuda.plan import PROMISES, Kernel, Plan
from tinyad.runtime.cuda.prelude import BLOCK, PRELUDE
from tinyad.runtime.cuda.scalars import c_type
from tinyad.runtime.cuda.signature import Parameter, Role, buffer_fields
from tinyad.runtime.cuda.storage import Storage, root
from tinyad.runtime.cuda.writer import Writer, field_types, product

Variables = list[tuple[Value, list[str]]]
"""The C variables of some lanes, each with a value that has the lane's type."""


@dataclass(frozen=True)
class KernelCode:
    name: str
    text: str
    parameters: list[Parameter]
    outputs: list[Value]
    storage: Storage
    atomics: list[Op]  # the accumulations that threads may collide in
    sums_over_warps: bool
    sums_columns: bool  # it pays if each thread stays in one column of the nest


class Module:
    """All the kernels of a function."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.sites: list[Op] = []
        self.kernels = {
            kernel: _Generator(kernel, plan, self.sites).generate(
                f"{'parallel' if kernel.is_parallel else 'serial'}{k}"
            )
            for k, kernel in enumerate(plan.kernels)
        }
        self.source = "\n".join([PRELUDE, *(code.text for code in self.kernels.values())])


def _may_fail(op: Op) -> bool:
    return op.kind in (cf.assert_, scf.while_, cache.push)


class _Generator:
    def __init__(self, kernel: Kernel, plan: Plan, sites: list[Op]) -> None:
        self.kernel, self.plan = kernel, plan
        self.storage = Storage(kernel, plan.on_device)
        self.out = Writer(sites)
        self.memory = memory = Memory(self.out, self.storage)
        self.shared_out: list[Op] = []  # the loops around the present op whose iterations go to different threads
        self.in_step = bool(self.storage.team_loops)  # all members of a team are running the same code
        self.atomics: list[Op] = []
        self.sums_over_warps = False
        self.postponed: dict[Op, tuple[str, str]] = {}  # the address and the sum that an accumulation holds back
        self.handlers: dict[OpDef, Callable[[Op], None]] = {
            memref.alloc: memory.alloc,
            memref.load: memory.load,
            memref.store: self.store,
            memref.accumulate: self.accumulate,
            memref.view: memory.view,
            memref.reshape: memory.reshape,
            memref.reinterpret: memory.reinterpret,
            memref.dim: memory.dim,
            cache.init: memory.init,
            cache.push: memory.push,
            cache.pop: memory.pop,
            cache.at: memory.at,
            cf.assert_: self.check,
            scf.for_: self.counted_loop,
            scf.parallel: self.parallel_loop,
            scf.while_: self.while_loop,
            scf.if_: self.branch,
            **dict.fromkeys(PROMISES, lambda op: None),
        }

    def generate(self, name: str) -> KernelCode:
        out, outputs = self.out, self.plan.outputs(self.kernel)
        self.receive_inputs()
        cells = {value: out.parameter(f"{c_type(value.scalar)}*", Role.CELL, value) for value in outputs}
        (self.parallel_kernel if self.kernel.is_parallel else self.serial_kernel)(cells)
        place = self.kernel.ops[-1].location
        origin = re.sub(r"[^\w.:, <>-]", "_", f"{PurePath(place.file).name}:{place.line}", flags=re.ASCII)
        declared = ",".join(f"\n    {parameter.type} {parameter.name}" for parameter in out.parameters.values())
        heading = f'extern "C" __global__ void __launch_bounds__({BLOCK}) {name}({declared}) {{'
        text = "\n".join([*([f"// {origin}"] if place.file else []), heading, *out.lines, "}\n"])
        parameters = list(out.parameters.values())
        sums = self.sums_over_warps, bool(self.postponed)
        return KernelCode(name, text, parameters, outputs, self.storage, self.atomics, *sums)

    def receive_inputs(self) -> None:
        out, readers = self.out, (memref.load, affine.load, memref.dim, *PROMISES)
        not_only_read = {value for op in walk(self.kernel.ops) if op.kind not in readers for value in used_values(op)}
        is_unaliased = self.kernel.is_parallel and self.kernel.ops[0].attrs.get("unaliased")
        for value in self.kernel.inputs:
            if value.is_memref:
                types = field_types(value.type)
                if is_unaliased and value not in not_only_read:
                    types[0] = f"const {types[0]} __restrict__"
                fields = zip(types, buffer_fields(value.memref), strict=True)
                out.bind(value, [out.parameter(type, role, value, axis) for type, (role, axis) in fields])
                continue
            type = c_type(value.scalar)
            wide, role = ("double", Role.REAL) if value.scalar.is_float else ("i64", Role.INTEGER)
            given = out.parameter(wide, role, value)
            if value in self.plan.on_device:
                cell = out.parameter(f"const {type}*", Role.CELL, value)
                given = out.variable(type, f"{cell} ? *{cell} : ({type}){given}")
            elif type != wide:
                given = out.variable(type, f"({type}){given}")
            out.scalars[value] = given

    def serial_kernel(self, cells: dict[Value, str]) -> None:
        out = self.out
        if self.storage.homes or self.storage.stacks:
            out.line("const i64 thread = 0, threads = 1;")
        with out.braces(f"if (!has_failed({out.setting('status', 'i64*')}))"):
            self.memory.start_heap()
            self.emit(self.kernel.ops)
            for value, cell in cells.items():
                out.line(f"*{cell} = {out.scalar(value)};")
        out.line("done:;")

    def parallel_kernel(self, cells: dict[Value, str]) -> None:
        out, (loop,) = self.out, self.kernel.ops
        members = out.setting("team_size") if self.in_step else "1"
        out.line(f"const i64 members = {members}, teams = {out.setting('team_count')}, threads = teams * members;")
        out.line("const i64 thread = (i64)blockIdx.x * blockDim.x + threadIdx.x;")
        out.line("const i64 team = thread / members, member = thread % members;")
        sums = self.start_sums(loop, "team == 0")
        for op in filter(self.is_worth_postponing, loop.walk()):
            type = c_type(op.operands[0].scalar)
            self.postponed[op] = out.variable(f"{type}*", "0", "target"), out.variable(type, "0", "sum")
        with out.braces(f"if (team < teams && !team_any(has_failed({out.setting('status', 'i64*')}), members))"):
            self.share_out(loop, sums, "team", "teams")
        out.line("done:;")
        for target, held in self.postponed.values():
            out.line(f"add_over_warp({target}, {held}, 1);")
        for result, (partial,) in sums:
            if result in cells:
                out.line(f"add_over_block({cells[result]}, member == 0 ? {partial} : 0);")

    def emit(self, ops: Sequence[Op]) -> None:
        for op in ops:
            if handler := self.handlers.get(affine.LOWERED.get(op.kind, op.kind)):
                handler(op)
            else:
                text = scalars.expression(op, [self.out.scalar(operand) for operand in op.operands])
                self.out.scalars[op.result] = self.out.variable(c_type(op.result.scalar), text)

    def check(self, op: Op) -> None:
        condition, *details = op.operands
        words = [
            f"__double_as_longlong({self.out.scalar(d)})" if d.scalar.is_float else self.out.scalar(d) for d in details
        ]
        self.out.fail_unless(self.out.scalar(condition), op, words)

    # Writes

    def store(self, op: Op) -> None:
        self.write(op, f"{self.memory.element(op)} = {self.out.scalar(op.operands[0])};")

    def accumulate(self, op: Op) -> None:
        element, term = self.memory.element(op), self.out.scalar(op.operands[0])
        buffer, exclusive = root(accessed(op)[0]), loops_marked(op, "exclusive")
        sharing = [loop for loop in self.shared_out if not (buffer in self.storage.homes and loop.defines(buffer))]
        if all(loop in exclusive for loop in sharing):
            self.write(op, f"{element} += {term};")
            return
        self.atomics.append(op)
        if op in self.postponed:
            self.write(op, f"add_later({', '.join(self.postponed[op])}, &{element}, {term});")
        elif levels(self.kernel.ops[0])[-1] in loops_marked(op, "uniform"):
            self.sums_over_warps = True
            self.write(op, f"add_over_warp(&{element}, {term}, members);")
        else:
            self.write(op, f"add_atomically(&{element}, {term});")

    def is_worth_postponing(self, op: Op) -> bool:
        """Whether it is an accumulation that a thread is likely to repeat on one element."""
        outermost = self.kernel.ops[0]
        if outermost not in loops_marked(op, "unread") or outermost.defines(root(accessed(op)[0])):
            return False
        nearest, uniform = next(outer for outer in op.ancestors() if outer.kind.is_loop), loops_marked(op, "uniform")
        for nest in map(levels, (outermost, *self.storage.team_loops)):
            if nearest is nest[-1]:
                return any(level in uniform for level in nest)
        return nearest in uniform and not set(levels(outermost)) <= set(loops_marked(op, "exclusive"))

    def write(self, op: Op, statement: str) -> None:
        if self.in_step and not self.storage.is_per_thread(accessed(op)[0]):
            statement = f"team_sync(members); if (member == 0) {statement} team_sync(members);"
        self.out.line(statement)

    # Lanes

    def declare(self, lanes: Sequence[Value], initial: Sequence[Value] | None = None) -> Variables:
        variables = []
        for k, lane in enumerate(lanes):
            types = field_types(lane.type)
            starts = self.out.fields(initial[k], lane.type) if initial else [None] * len(types)
            variables.append((lane, [self.out.variable(*pair) for pair in zip(types, starts, strict=True)]))
        return variables

    def assign(self, variables: Variables, values: Sequence[Value]) -> None:
        for (lane, names), value in zip(variables, values, strict=True):
            for name, field in zip(names, self.out.fields(value, lane.type), strict=True):
                self.out.line(f"{name} = {field};")

    def read(self, values: Sequence[Value], variables: Variables) -> None:
        """Binds the values to copies of the variables, so that lanes may be swapped."""
        for value, (lane, names) in zip(values, variables, strict=True):
            self.out.bind(value, [self.out.variable(*pair) for pair in zip(field_types(lane.type), names, strict=True)])

    def finish(self, variables: Variables) -> None:
        for result, names in variables:
            self.out.bind(result, names)

    def run(self, block: Block, variables: Variables) -> None:
        self.emit(block.ops)
        self.assign(variables, block.results)

    # Control flow

    def branch(self, op: Op) -> None:
        results, (then, otherwise) = self.declare(op.results), op.regions
        with self.out.braces(f"if ({self.out.scalar(op.operands[0])})"):
            self.run(then, results)
        if otherwise.ops or results:
            with self.out.braces("else"):
                self.run(otherwise, results)
        self.finish(results)

    @contextmanager
    def repeating(self, loop: Op, heading: str) -> Iterator[None]:
        mark = self.out.variable("i64", "heap_used") if self.storage.frees_heap(loop) else None
        with self.out.braces(heading):
            yield
            if mark:
                self.out.line(f"heap_used = {mark};")

    def counted_loop(self, op: Op) -> None:
        carried = self.declare(op.results, op.operands[3:])
        lower, upper, step = map(self.out.scalar, op.operands[:3])
        index = self.out.scalars[op.body.args[0]] = self.out.fresh("index")
        with self.repeating(op, f"for (i64 {index} = {lower}; {index} < {upper}; {index} += {step})"):
            self.read(op.body.args[1:], carried)
            self.run(op.body, carried)
        self.finish(carried)

    def while_loop(self, op: Op) -> None:
        out, (before, after) = self.out, op.regions
        carried, results, count = self.declare(before.args, op.operands), self.declare(op.results), out.fresh("trips")
        with self.repeating(op, f"for (i64 {count} = 0;; {count}++)"):
            self.read(before.args, carried)
            self.emit(before.ops)
            self.assign(results, before.results[1:])
            out.line(f"if (!{out.scalar(before.results[0])}) break;")
            out.fail_unless(f"{count} < {out.setting('max_iterations')}", op)
            self.read(after.args, results)
            self.run(after, carried)
        self.finish(results)

    def parallel_loop(self, op: Op) -> None:
        if op in self.shared_out:  # collapsed into the loop around it, which has chosen its index
            carried = self.declare(op.results, op.operands[3:])
            self.read(op.body.args[1:], carried)
            self.run(op.body, carried)
            self.finish(carried)
        elif op in self.storage.team_loops:
            self.team_loop(op)
        else:
            self.counted_loop(op)

    def team_loop(self, op: Op) -> None:
        out, may_fail = self.out, any(map(_may_fail, op.walk()))
        sums, usual = self.start_sums(op, "member == 0"), out.way_out
        if may_fail:
            failed, meeting = out.variable("bool", "false", "failed"), out.fresh("meet")
            out.way_out = f"{failed} = true; goto {meeting};"
        out.line("team_sync(members);")
        self.in_step = False
        with out.braces():
            self.share_out(op, sums, "member", "members")
        self.in_step, out.way_out = True, usual
        if may_fail:
            out.line(f"{meeting}: if (team_any({failed}, members)) {usual}")
        out.line("team_sync(members);")
        for result, (partial,) in sums:
            out.scalars[result] = out.variable(c_type(result.scalar), f"team_sum({partial}, members)")

    def start_sums(self, loop: Op, is_first: str) -> Variables:
        return [
            (result, [self.out.variable(c_type(result.scalar), f"{is_first} ? {self.out.scalar(initial)} : 0", "sum")])
            for result, initial in zip(loop.results, loop.operands[3:], strict=True)
        ]

    def share_out(self, loop: Op, sums: Variables, first: str, stride: str) -> None:
        out, nest = self.out, levels(loop)
        bounds = [[out.scalar(bound) for bound in level.operands[:3]] for level in nest]
        counts = [out.variable("i64", f"trip_count({', '.join(three)})", "count") for three in bounds]
        point, outer = out.fresh("point"), self.shared_out
        with out.braces(f"for (i64 {point} = {first}; {point} < {product(*counts)}; {point} += {stride})"):
            rest = point
            for level, (lower, _, step), count in reversed(list(zip(nest, bounds, counts, strict=True))):
                position = rest
                if level is not loop:
                    rest = out.variable("i64", f"{position} / {count}")
                    position = f"({position} - {rest} * {count})"
                out.scalars[level.body.args[0]] = out.variable("i64", f"{lower} + {position} * {step}", "index")
            self.memory.start_heap()
            self.shared_out = [*outer, *nest]
            self.read(loop.body.args[1:], sums)
            self.run(loop.body, sums)
            self.shared_out = outer

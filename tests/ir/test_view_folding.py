"""Chains of views, built with folding, select what NumPy selects and have the layout that their type claims."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from tinyad.ir.builder import Builder
from tinyad.ir.core import Block, Function, constant
from tinyad.ir.types import Layout, MemRefType, f64, i64
from tinyad.ir.verifier import verify
from tinyad.runtime.interpreter import interpret


class Chain:
    """A buffer and the NumPy array that it should equal. Each step changes both."""

    def __init__(self, random):
        self.random = random
        shape = [random.choice([1, 2, 3, 4, 4]) for _ in range(random.randint(1, 3))]
        layout = random.choice([*Layout, Layout.CONTIGUOUS])
        spaced = {Layout.CONTIGUOUS: (1, 1), Layout.UNIT: (2, 1), Layout.STRIDED: (2, 2)}[layout]
        gaps = [spaced[0]] * (len(shape) - 1) + [spaced[1]]
        whole = np.arange(float(np.prod(shape) * np.prod(gaps))).reshape(np.multiply(shape, gaps))
        self.array = whole[tuple(slice(None, None, gap) for gap in gaps)]
        self.arguments = [self.array]
        self.block = Block([MemRefType(tuple(random.choice([extent, None]) for extent in shape), f64, layout)])
        self.builder = Builder(self.block)
        self.buffer = self.block.args[0]

    def number(self, number):
        """A constant, or an argument that the builder cannot see through."""
        if self.random.random() < 0.7:
            return constant(number)
        self.arguments.append(int(number))
        return self.block.add_argument(i64)

    def whole(self):
        rank = self.array.ndim
        return [0] * rank, self.builder.shape(self.buffer), [(axis, axis, 1) for axis in range(rank)]

    def sliced(self):
        offsets, sizes, steps = self.whole()
        axis = self.random.randrange(self.array.ndim)
        start, stop = (self.random.choice([None, None, 1, -1, 2]) for _ in range(2))
        part = slice(start, stop, self.random.choice([1, 1, 1, 2, -1, -2]))
        taken = range(self.array.shape[axis])[part]
        offsets[axis], sizes[axis] = self.number(taken.start), self.number(len(taken))
        steps[axis] = (axis, axis, self.number(taken.step))
        self.buffer = self.builder.view(self.buffer, offsets, sizes, steps)
        self.array = self.array[(slice(None),) * axis + (part,)]

    def indexed(self):
        if len(self.array):
            index = self.random.randrange(len(self.array))
            self.buffer, self.array = self.builder.subview(self.buffer, [self.number(index)]), self.array[index, ...]

    def transposed(self):
        order = self.random.sample(range(self.array.ndim), self.array.ndim)
        self.buffer, self.array = self.builder.transpose(self.buffer, order), self.array.transpose(order)

    def broadcast(self):
        offsets, sizes, steps = self.whole()
        axis, extent = self.random.randint(0, self.array.ndim), self.random.choice([1, 1, 2])
        sizes.insert(axis, self.number(extent))
        self.buffer = self.builder.view(self.buffer, offsets, sizes, [(v + (v >= axis), a, 1) for v, a, _ in steps])
        shape = (*self.array.shape[:axis], extent, *self.array.shape[axis:])
        self.array = np.broadcast_to(np.expand_dims(self.array, axis), shape)

    def diagonal(self):
        if self.array.ndim == 2:
            self.array = self.array.diagonal()
            self.buffer = self.builder.view(self.buffer, [0, 0], [self.number(len(self.array))], [(0, 0, 1), (0, 1, 1)])

    def reshaped(self):
        if self.buffer.memref.layout is Layout.CONTIGUOUS:
            rows = self.random.choice([rows for rows in (1, 2, 3, 4) if self.array.size % rows == 0])
            self.array = self.array.reshape(self.random.choice([[self.array.size], [rows, self.array.size // rows]]))
            self.buffer = self.builder.reshape(self.buffer, [self.number(extent) for extent in self.array.shape])

    def step(self):
        steps = [self.sliced, self.sliced, self.indexed, self.transposed, self.broadcast, self.diagonal, self.reshaped]
        self.random.choice(steps if self.array.ndim else [self.broadcast, self.reshaped])()


def check_random_chain(random):
    chain = Chain(random)
    for _ in range(random.randint(1, 6)):
        chain.step()
    builder, buffer, expected = chain.builder, chain.buffer, chain.array
    loaded = builder.alloc_like(buffer)
    builder.for_each(builder.shape(buffer), lambda at: builder.store(builder.load(buffer, at), loaded, at))
    chain.block.results = [buffer, loaded]
    function = Function("f", chain.block)
    verify(function)

    view, elements = interpret(function)(*chain.arguments)
    np.testing.assert_array_equal(view, expected, strict=True)
    np.testing.assert_array_equal(elements, expected, strict=True)
    assert all(stated in (None, extent) for stated, extent in zip(buffer.memref.shape, expected.shape, strict=True))
    if buffer.memref.layout is Layout.CONTIGUOUS:
        assert view.flags.c_contiguous
    if buffer.memref.layout is Layout.UNIT and view.size and view.shape[-1] > 1:
        assert view.strides[-1] == view.itemsize


@settings(max_examples=600)
@given(st.randoms(use_true_random=True))
def test_view_chain_matches_numpy(random):
    check_random_chain(random)

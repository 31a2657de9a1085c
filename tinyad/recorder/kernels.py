"""Compiled code inside a recording. A call of it leaves one entry, whose derivatives are compiled too."""

from __future__ import annotations

import dataclasses
import functools
import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tinyad.analysis.cache_tests import cache_test
from tinyad.analysis.estimates import Estimates
from tinyad.driver import limits, warm_up
from tinyad.driver.variants import Variant
from tinyad.frontend.program import Program
from tinyad.ir.core import Block, Function, Op, clone_op
from tinyad.ir.definition import Effect, OpDef
from tinyad.ir.errors import UnsupportedError
from tinyad.ir.location import UNKNOWN
from tinyad.ir.ops import ad, extern
from tinyad.ir.types import holds_floats
from tinyad.lib.numpy.ties import TRIAL
from tinyad.recorder import accounts, memory, moves, poison, saving, tape
from tinyad.recorder.causes import Cause
from tinyad.recorder.entries import Map, Opaque
from tinyad.recorder.memory import Saved
from tinyad.recorder.places import Place
from tinyad.recorder.watching.calling import call

Indices = tuple[int, ...]


class Kernel:
    """An IR function. Its *outputs* are its results, and then the arguments that it writes."""

    def __init__(self, variant: Variant, written: Sequence[int] | None = None) -> None:
        self.variant, self.body = variant, variant.function.body
        self.written = variant.written if written is None else written
        self.converts_inputs: bool | None = None
        self._number_type: Any = None  # of what the Python function returns, once that has proved to be one float
        self.wanted_since = accounts.recorded_seconds()
        self._outputs = [*self.body.results, *(self.body.args[k] for k in self.written)]
        self._floats = tuple(k for k, value in enumerate(self._outputs) if holds_floats(value.type))
        self._is_objective = (
            not self.written and len(self._floats) == 1 and not self._outputs[self._floats[0]].is_memref
        )
        self.may_tie = limits.has_decomposition(variant.function)
        self.derivative = functools.cache(self._differentiated)

    def _ops(self) -> list[Op]:
        return [op for function in self.variant.function.module() for op in function.body.walk()]

    @functools.cached_property
    def cost(self) -> float:
        """Roughly, in cycles."""
        estimates = Estimates(self.body)
        return np.inf if any(op.callee for op in self._ops()) else sum(map(estimates.cost, self.body.ops))

    @functools.cached_property
    def size(self) -> int:
        """In ops."""
        return len(self._ops())

    @property
    def is_quick(self) -> bool:
        """Whether it runs in little time beside the time to compile it."""
        return self.cost < warm_up.CYCLES_PER_OP * self.size

    @functools.cached_property
    def may_test_a_cache(self) -> bool:
        return cache_test(self.body, self.body.args) is not None

    @functools.cached_property
    def prints(self) -> bool:
        ops = (op for op in self._ops() if not op.regions and not op.callee)
        return any(Effect.VISIBLE in effect for op in ops for effect, _ in op.kind.effects(op))

    @functools.cached_property
    def has_custom_rules(self) -> bool:
        return any(getattr(op.attrs.get("callee"), "key", None) == "barrier" for op in self._ops())

    def _differentiated(self, mode: OpDef, active: Indices, wanted: Indices, with_results: bool = False) -> Kernel:
        """It takes the inputs and then the seeds. It gives the derivatives.

        If asked to, it gives the wanted outputs and all the results before them.
        """
        outer = Block(argument.type for argument in self.body.args)
        region = Block(self.body.args[k].type for k in active)
        mapping = dict(zip(self.body.args, outer.args, strict=True))
        mapping |= {self.body.args[k]: argument for k, argument in zip(active, region.args, strict=True)}
        region.set_ops([clone_op(op, mapping) for op in self.body.ops])
        outputs = [mapping.get(self._outputs[k], self._outputs[k]) for k in wanted]
        region.results = outputs + [mapping.get(value, value) for value in self.body.results if with_results]
        operands = [outer.args[k] for k in active]
        seeded, derived = (operands, outputs) if mode is ad.forward else (outputs, operands)
        seeds = [outer.add_argument(ad.derivative_type(value.type)) for value in seeded]
        types = [*(value.type for value in region.results), *(ad.derivative_type(value.type) for value in derived)]
        outer.set_ops([request := Op(mode, [*operands, *seeds], types, {"outputs": len(outputs)}, [region])])
        outer.results = request.results[0 if with_results else len(outputs) :]
        program = Program(Function(self.variant.function.name, outer), self.variant.match, list, False, False, list)
        variant = Variant(program)
        variant.options = self.variant.options
        return Kernel(variant, written=())  # a derivative writes only its own copies

    @functools.cached_property
    def movable(self) -> Kernel:
        """With all its decompositions in Python routines, which can separate ties."""
        variant, usual = Variant(self.variant.program), self.variant.options
        variant.options = dataclasses.replace(usual, disabled=usual.disabled | {"native-routines", "speculate"})
        return Kernel(variant, self.written)

    def gradients(self, name: str, inputs: Sequence[Any], active: Indices, cotangents: Sequence[Any]) -> list[Any]:
        """In the inputs at `active`, given a cotangent for each output of floats. It does not print."""
        with extern.repeating():
            return self.derivative(ad.reverse, active, self._floats).call(name, [*inputs, *cotangents])

    def run(self, name: str, inputs: Sequence[Any]) -> Any:
        """What the Python function returns. `name` is for the accounts."""
        return self.exported(self.call(name, inputs))

    def exported(self, results: Sequence[Any]) -> Any:
        """An objective's one number is converted without following the code that would do so, which is slow."""
        if self._number_type is not None and (position := tape.positions.get(id(results[0]))):
            tape.activate(number := self._number_type(results[0]), position)
            return number
        found = call(self.variant.export, results)
        if len(results) == 1 and isinstance(found, float | np.floating) and isinstance(results[0], float):
            self._number_type = type(found)
        return found

    def call(self, name: str, inputs: Sequence[Any], undoes_failure: bool = False) -> list[Any]:
        """The results, which are recorded if an input is active."""
        places = [memory.place_of(given) for given in inputs] if tape.is_recording() else [None] * len(inputs)
        if self._is_objective and any(places) and len(tape.open_stretches) == 1 and not tape.state.may_be_replayed:
            try:
                return self._call_with_gradient(name, inputs, places)
            except UnsupportedError:  # the result may turn out not to be needed
                if self.prints:
                    raise
        saved = list(map(saving.save, inputs, places)) if any(places) else []
        for k in self.written:
            memory.before_write(inputs[k])
        before = {k: saved[k].value if saved else inputs[k].copy() for k in self.written if undoes_failure}
        try:
            results: list[Any] = accounts.run_compiled(name, self.variant.results, tuple(inputs))
        except Exception:
            for k, copy in before.items():
                inputs[k][...] = copy
            raise
        if saved:
            if (trial := TRIAL.get()) and trial.is_blank and self.may_tie:  # or its pole would swamp a replay's sums
                results = [np.zeros_like(x)[()] for x in results]
            results = [poison.renewed(x) if isinstance(x, poison.INEXACT) else x for x in results]
            owners = {id(memory.owner_of(given)) for given in inputs if isinstance(given, np.ndarray)}
            made = [None if isinstance(x, np.ndarray) and id(memory.owner_of(x)) in owners else x for x in results]
            self.record(name, places, saved, [*made, *(inputs[k] for k in self.written)])
        return results

    def record(self, name: str, places: Sequence[Place | None], saved: Sequence[Saved], outputs: Sequence[Any]) -> None:
        """An output is None if it is a view of an input."""
        is_state = [k in self.written and holds_floats(argument.type) for k, argument in enumerate(self.body.args)]
        active = tuple(k for k, place in enumerate(places) if place or is_state[k])  # alike at a loop's first step
        tape.state.may_be_replayed |= self.may_tie
        made = {k: _Output.of(outputs[k]) for k in self._floats if outputs[k] is not None}
        tape.append(
            _Call(self, name, active, made, Cause(name, (), {}) if self.may_tie else None).entry(
                [places[k] for k in active], saved
            )
        )

    def _call_with_gradient(self, name: str, inputs: Sequence[Any], places: Sequence[Place | None]) -> list[Any]:
        """If there is one number to differentiate, and only once, both sweeps run now, and nothing need be saved."""
        active, (wanted,) = tuple(k for k, place in enumerate(places) if place), self._floats
        kernel = self.derivative(ad.reverse, active, self._floats, True)
        one = self._outputs[wanted].scalar.dtype.type(1)
        found: list[Any] = accounts.run_compiled(name, kernel.variant.results, (*inputs, one))
        results, gradients = found[1 : -len(active)], found[-len(active) :]
        results[wanted] = poison.renewed(results[wanted])

        def push(tangents: Sequence[Any], _: Any) -> list[Any]:
            terms = (call(np.sum, _times(t, gradient)) for t, gradient in zip(tangents, gradients, strict=True))
            return [call(sum, list(terms))]

        def pull(cotangents: Sequence[Any], _: Any) -> list[Any]:
            is_one = cotangents[0] == 1 and not memory.place_of(cotangents[0])
            return gradients if is_one else [_times(cotangents[0], gradient) for gradient in gradients]

        out = memory.activate(results[wanted])
        tape.append(Opaque([out], [places[k] for k in active], push, pull, (), passes_nans=True))
        return results


class _Output(NamedTuple):
    place: Place | None
    shape: tuple[int, ...]
    saved: Saved | None  # for a replay

    @staticmethod
    def of(value: Any) -> _Output:
        place = memory.activate(value) if np.size(value) else None
        return _Output(place, np.shape(value), saving.save(value, place) if tape.state.may_be_replayed else None)


class _Call(NamedTuple):
    """The derivatives of one call's `outputs`, in the inputs at `active`."""

    kernel: Kernel
    name: str
    active: Indices
    outputs: dict[int, _Output]
    cause: Cause | None  # which knows the user's line, in case of a tie

    def entry(self, inputs: Sequence[Place | None], saved: Sequence[Saved]) -> Opaque:
        def narrowed(is_wanted: Sequence[bool]) -> Opaque:
            outputs = dict(itertools.compress(self.outputs.items(), is_wanted))
            return self._replace(outputs=outputs).entry(inputs, saved)

        places = [output.place for output in self.outputs.values()]
        return Opaque(places, inputs, self.push, self.pull, saved, self.rerun, True, self.kernel.may_tie, narrowed)

    def _applied(self, mode: OpDef, seeds: Sequence[Any], values: Sequence[Any], with_results: bool = False) -> Any:
        kernel = self.kernel.derivative(mode, self.active, tuple(self.outputs), with_results)
        shapes = (
            [np.shape(values[k]) for k in self.active]
            if mode is ad.forward
            else [x.shape for x in self.outputs.values()]
        )
        given = [*values, *(np.zeros(shape) if s is None else s for s, shape in zip(seeds, shapes, strict=True))]
        with extern.repeating():  # it has printed already
            found = kernel.call(self.name, list(map(_as_input, given, kernel.body.args)))
        if self.cause and (trial := TRIAL.get()) and trial.needs_limit and trial.location is UNKNOWN:
            trial.location = self.cause.error().location
        return found

    def push(self, tangents: Sequence[Any], values: Sequence[Any]) -> Any:
        return self._applied(ad.forward, tangents, values)

    def pull(self, cotangents: Sequence[Any], values: Sequence[Any]) -> Any:
        return self._applied(ad.reverse, cotangents, values)

    def rerun(self, values: Sequence[Any]) -> tuple[list[Any], Map, Map]:
        """The new values come from a derivative, so that they come from the routines that its rules use."""
        own = self._replace(kernel=self.kernel.movable) if self.kernel.may_tie else self
        after = own._applied(ad.forward, [None] * len(self.active), values, with_results=True)
        before = [output.saved.value for output in self.outputs.values() if output.saved]
        return list(map(np.subtract, after, before)), own.push, own.pull


def _times(derivative: Any, gradient: Any) -> Any:
    product = call(np.multiply, derivative, gradient)
    return np.where((derivative == 0) | (gradient == 0), 0.0, product) if np.isnan(product).any() else product


def _as_input(value: Any, argument: Any) -> Any:
    dtype = (argument.memref.element if argument.is_memref else argument.scalar).dtype
    if argument.is_memref:
        return moves.converted(np.asarray, value, dtype, order="C")
    return moves.subscript(moves.converted(np.asarray, value, dtype), ()) if dtype.kind == "f" else value

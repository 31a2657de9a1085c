"""`functools.cache`, `lru_cache` and `cached_property`.

A cache that the caller owns returns the same object each time, even if that object has since been changed. So the guard
asks the real cache on every call, and the answer is an input like any captured value. On a miss, that runs the function
earlier than Python would, so staging first checks that the function has no effects.

Arguments that are known only at run time cannot be looked up. The function is then staged in place, which keeps its
derivative, provided that running it again is as good as a hit: the cache holds only what the function would give now,
and nothing that it reads changes during the call.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Sequence
from typing import Any

from tinyad.frontend.calls import call
from tinyad.frontend.control import run_guarded
from tinyad.frontend.control.specialise import static, try_to_make_static
from tinyad.frontend.guards import Origin
from tinyad.frontend.objects.cache_entries import Entries
from tinyad.frontend.stage import Diverged, builder, current, fail, refusal, refuse
from tinyad.frontend.values import Array, Scalar
from tinyad.frontend.values.containers import Instance, leaves, materialised, mutables
from tinyad.frontend.values.functions import Cached
from tinyad.frontend.values.heap import open_region
from tinyad.frontend.values.kinds import Choice
from tinyad.frontend.values.literals import is_literal
from tinyad.ir.core import Block, Op, Value, walk
from tinyad.ir.definition import CHANGES, Effect
from tinyad.ir.ops import memref

_ADVICE = "Call it outside the function and pass in its result, or remove the cache."


@call.register(Cached)
def _call_cached(cached: Cached, /, *args: Any, **kwargs: Any) -> Any:
    name, guards = getattr(cached.function, "__name__", "function"), current().inputs.guards
    compute = functools.partial(call, cached.function, *args, **kwargs)
    given = (*args, *kwargs.values())
    for argument in given:
        if (cls := call(type, argument)).__hash__ is None:
            fail(TypeError, f"unhashable type: '{cls.__name__}'")
    if any(isinstance(argument, Scalar) and argument.dtype.kind == "f" for argument in given):
        return _stage_in_place(cached, name, given, compute)
    if cached.origin is None:
        return _look_up_now(cached, static(given, f"an argument of the cached {name}"), tuple(kwargs), compute)
    origins = [origin for argument in given if (origin := _origin_of(argument))]
    if len(origins) < len(given):
        return _stage_in_place(cached, name, given, compute)
    named = dict(zip(kwargs, origins[len(args) :], strict=True))
    ask = functools.partial(guards.call, cached.origin, origins[: len(args)], named)
    return read_through_cache(name, (cached.origin, *origins, *kwargs), compute, ask)


def _origin_of(argument: Any) -> Origin | None:
    if isinstance(argument, Instance):
        return None if argument.fields_ else argument.source_
    return current().inputs.guards.literal(argument) if is_literal(argument) else None


def _look_up_now(cached: Cached, given: tuple[Any, ...], keywords: tuple[str, ...], compute: Callable[[], Any]) -> Any:
    if not is_literal(given):
        refuse("a cache that is made in compiled code takes only numbers, strings and tuples", _ADVICE)
    # Python's own key tells a lone int or string from a float that equals it.
    is_typed = cached.typed or (len(given) == 1 and not keywords and type(given[0]) in (int, str))
    key = (given, keywords, is_typed and tuple(map(type, given)))
    if key not in cached.entries:
        result = materialised(compute())
        cached.entries.assign(cached.entries | {key: result})
    if cached.capacity is not None and len(cached.entries) > cached.capacity:
        refuse("a cache that is made in compiled code cannot drop entries", "Give it maxsize=None.")
    return cached.entries[key]


def read_through_cache(name: str, key: Hashable, compute: Callable[[], Any], ask: Callable[[], Origin]) -> Any:
    """The real cache's answer, which `ask` has the guard fetch. `compute` stages what a miss would run."""
    stage, emit = current(), builder()
    if key not in stage.cache_answers:
        trial, location = Block(), emit.location
        try:
            with emit.inside(trial), open_region():
                run_guarded(compute)
        except Diverged:  # an error is never cached
            emit.location = location
            return compute()
        emit.location = location
        read = _require_no_effects(name, trial.ops)
        given = {arg for arg in stage.body.args if arg.is_memref}  # any may share memory with those that it reads
        is_uncertain = stage.suspended or any(region.condition is not None for region in stage.regions)
        if read and (is_uncertain or _may_write([op for ops in (*emit.enclosing, emit.ops) for op in ops], given)):
            refuse(f"the cached {name} reads an array that may have been written by then", _ADVICE)
        try:
            stage.cache_answers[key] = ask()
        except Exception as error:
            raise refusal(f"the cached {name} raised {error!r}", _ADVICE) from None
    return stage.inputs.value(stage.cache_answers[key])


def _stage_in_place(cached: Cached, name: str, given: tuple[Any, ...], compute: Callable[[], Any]) -> Any:
    stage, emit = current(), builder()
    start, outer = len(emit.ops), stage.cached_since
    stage.cached_since = stage.clock = stage.clock + 1
    try:
        result = materialised(compute())
    finally:
        stage.cached_since = outer
    if _can_change(result):
        obstacle = refusal(f"the cached {name} returns an array or container for arguments of run time", _ADVICE)
        for argument in leaves(given):
            try_to_make_static(argument, obstacle)
        raise obstacle
    read, ops = _require_no_effects(name, emit.ops[start:]), emit.ops[start:]
    for mutable in mutables(given):
        mutable.is_cache_key = True
    if cached.origin is not None:
        used = [*(value for op in walk(ops) for value in op.operands), *_values_in(result)]
        inputs = list(stage.body.args) if stage.suspended else _inputs_behind(used, set(_values_in(given)))
        is_written = bool(read) and _may_write([op for ops in (*emit.enclosing, emit.ops) for op in ops], read)
        _require_fresh(name, cached.origin, given, inputs, is_written)
    if read and not stage.suspended:
        cause = f"the cached {name} reads an array that is written later"
        emit.create(memref.assume_unwritten, list(read), cause=cause, advice=_ADVICE)
    return result


def _values_in(tree: Any) -> list[Value]:
    return [leaf.value for leaf in leaves(tree) if isinstance(leaf, Scalar)]


def _inputs_behind(values: list[Value], ignored: set[Value]) -> list[Value]:
    found = set(ignored)
    for value in values:
        if value not in found:
            found.add(value)
            values += [part for op in walk([value.op] if value.op else []) for part in op.operands]
    return [arg for arg in current().body.args if arg in found and arg not in ignored]


def _require_fresh(name: str, cache: Origin, given: tuple[Any, ...], inputs: Sequence[Value], is_written: bool) -> None:
    """The guard cannot tell whether entries are fresh for an array that the function has written by now."""
    caller = current().inputs
    owners = [key.source_ for key in mutables(given) if isinstance(key, Instance) and key.source_]
    if is_written:
        test, is_fresh = "not {0}.cache_info().currsize", not cache.value.cache_info().currsize
    else:
        read = ", ".join(map(caller.expression_for, inputs))
        test = f"{{1}}({{0}}).are_fresh([{', '.join(owner.variable for owner in owners)}], [{read}])"
        is_fresh = Entries(cache.value).are_fresh([owner.value for owner in owners], [])
    caller.guards.require(cache, f"({test}) == {is_fresh}", functools.lru_cache(1)(Entries))
    if not is_fresh:
        refuse(f"the cached {name} holds results that it may no longer give", "Call its cache_clear().")


def _can_change(value: Any) -> bool:
    if isinstance(value, tuple | Choice):
        return any(map(_can_change, value.options if isinstance(value, Choice) else value))
    return bool(mutables(value)) or any(isinstance(leaf, Array) for leaf in leaves(value))


def _require_no_effects(name: str, ops: Sequence[Op]) -> set[Value]:
    """Returns the memory from outside that the ops use."""
    inner = walk(ops)
    own = {value for op in inner for value in (*op.results, *(arg for block in op.regions for arg in block.args))}
    outer = {memref.viewed(value) for op in inner for value in op.operands if value.is_memref and value not in own}
    if _may_write(ops, outer) or _is_visible(inner):
        refuse(f"the cached {name} prints, or writes an array that it did not make", _ADVICE)
    return outer


def _is_visible(ops: Sequence[Op]) -> bool:
    called = [inner for op in ops if op.callee for function in op.callee.module() for inner in function.body.walk()]
    return any(Effect.VISIBLE in effect for op in (*ops, *called) if not op.callee for effect, _ in op.kind.effects(op))


def _may_write(ops: Sequence[Op], buffers: set[Value]) -> bool:
    """Whether the ops write the buffers, or any that a view, branch, loop or cache may have got from them."""
    inner, reached, count = walk(ops), set(buffers), 0
    while count < (count := len(reached)):
        for op in inner:
            passed = [*op.operands, *(value for block in op.regions for value in block.results)]
            if any(value in reached or (value.is_memref and memref.viewed(value) in reached) for value in passed):
                made = [*op.results, *(arg for block in op.regions for arg in block.args)]
                reached.update(value for value in made if value.is_reference)
                reached.update(value for value in op.operands if value.is_reference and not value.is_memref)
    written = (target for op in inner for effect, target in op.kind.effects(op) if effect & CHANGES)
    return any(target is not None and target.is_memref and memref.viewed(target) in reached for target in written)

"""Python's own machinery, which moves references about and makes no numbers: containers, iterators and reflection."""

from __future__ import annotations

import ast
import bisect
import builtins
import collections
import contextvars
import functools
import gc
import importlib.machinery
import itertools
import operator
import random
import sys
import types
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np

from tinyad.recorder import iterators, last_results, memos, modules, moves, tape, unseen
from tinyad.recorder.arithmetic import OPERATORS
from tinyad.recorder.calls import BY_OWNER, BY_TYPE, REPLACEMENTS, handles, lets_be, passing, resolve
from tinyad.recorder.hooks import attributes, subscripts
from tinyad.recorder.hooks.iteration import elements
from tinyad.recorder.library.arrays import methods
from tinyad.recorder.watching.calling import call, special_method
from tinyad.recorder.watching.following import meet
from tinyad.recorder.watching.rewriting import HOOKS, rewrite

_ITERATORS: Any = (types.GeneratorType, zip, enumerate, map, filter, type(iter([])), type(iter(())))

lets_be(len, isinstance, issubclass, callable, id, range, slice, type, object, super, bool, property, classmethod)
lets_be(staticmethod, locals, globals, vars, dir, delattr, chr, ord, functools.partial, breakpoint)
lets_be(types.SimpleNamespace, types.MethodType, types.MappingProxyType, types.FunctionType, types.CellType)
lets_be(operator.itemgetter, operator.attrgetter, operator.methodcaller, itertools.repeat, memos.CACHED)
lets_be(operator.index, operator.length_hint, operator.is_, operator.is_not)
BY_OWNER.update(dict.fromkeys([list, tuple, dict, set, frozenset, range, slice, object, type, BaseException, property]))
BY_OWNER.update(dict.fromkeys([collections.deque, collections.OrderedDict, collections.defaultdict, super]))
BY_OWNER.update(dict.fromkeys([types.GeneratorType, types.CoroutineType, types.MappingProxyType, types.FunctionType]))
BY_OWNER.update(dict.fromkeys([types.MemberDescriptorType, types.SimpleNamespace, types.CodeType, types.FrameType]))
BY_OWNER.update(dict.fromkeys([type({}.keys()), type({}.values()), type({}.items()), classmethod, staticmethod]))
BY_OWNER.update(dict.fromkeys(["sys", "gc", "time", "_warnings", "_abc", "_imp", "_typing"]))
lets_be(random.Random.random, random.Random.getrandbits)
BY_OWNER.update(dict.fromkeys(["_heapq", "_queue", "_contextvars", "_collections", "itertools", "typing"]))
BY_OWNER.update(dict.fromkeys(["_thread", "_asyncio", "collections", "_weakref", "weakref"], passing))
handles(sys.intern)(lambda function, text: text if id(text) in tape.taints else function(text))
handles(sys.setprofile, sys.settrace)(passing)
handles(builtins.__build_class__, hasattr, functools.cmp_to_key)(passing)
handles(operator.lt, operator.le, operator.gt, operator.ge)(passing)
handles(operator.not_, operator.truth, operator.invert, operator.delitem)(passing)


def as_callback(function: Any) -> Any:
    """For native code to call."""
    return function if function is None else resolve(function)


def _options(kwargs: dict[str, Any]) -> dict[str, Any]:
    prepare = {"key": as_callback, "iterable": elements}
    return {name: prepare[name](value) if name in prepare else value for name, value in kwargs.items()}


def _iterating(first: int, last: int | None = None, callback: int | None = None) -> Callable[..., Any]:
    """For a function that iterates over the arguments from `first` up to `last`, and may call one."""

    def handler(function: Any, /, *args: Any, **kwargs: Any) -> Any:
        given = list(args)
        given[first:last] = map(elements, args[first:last])
        if callback is not None and callback < len(args):
            given[callback] = as_callback(args[callback])
        return function(*given, **_options(kwargs))

    return handler


handles(list, tuple, set, frozenset, sorted, enumerate, collections.deque, any, all)(_iterating(0, 1))
handles(itertools.islice, itertools.cycle, itertools.tee, itertools.pairwise, itertools.permutations)(_iterating(0, 1))
handles(itertools.combinations, itertools.combinations_with_replacement)(_iterating(0, 1))
handles(*filter(None, [getattr(itertools, "batched", None)]))(_iterating(0, 1))
handles(zip, itertools.chain, itertools.product, itertools.zip_longest, itertools.compress)(_iterating(0))
handles(map, filter, itertools.takewhile, itertools.dropwhile, itertools.filterfalse)(_iterating(1, None, 0))
handles(sys.call_tracing)(_iterating(0, 0, 0))
handles(functools.reduce)(_iterating(1, 2, 0))
handles(itertools.groupby)(_iterating(0, 1, 1))
handles(list.extend, list.__init__, list.__iadd__, list.sort, tuple.__new__)(_iterating(1, 2))
_OF_SETS = "__init__ union update intersection intersection_update symmetric_difference symmetric_difference_update"
handles(*methods(_OF_SETS, set), *methods("union intersection symmetric_difference", frozenset))(_iterating(1))
handles(vars(collections)["_count_elements"])(_iterating(1, 2))
handles(dict.fromkeys, collections.OrderedDict.fromkeys)(_iterating(0, 1))
handles(set.__init__, frozenset.__new__)(_iterating(1, 2))
handles(collections.deque.extend, collections.deque.extendleft, collections.deque.__init__)(_iterating(1, 2))
BY_OWNER["_bisect"] = _iterating(0, 0)


@handles(operator.contains, operator.countOf, operator.indexOf, bisect.bisect_left, bisect.bisect_right)
@handles(*(method for kind in (list, tuple, collections.deque) for method in methods("count index __contains__", kind)))
def _searching(function: Any, container: Any, key: Any, /, *args: Any, **kwargs: Any) -> Any:
    last_results.search(key, container)
    return function(meet(container), meet(key), *args, **_options(kwargs))


def _extreme(function: Any) -> Callable[..., Any]:
    def replacement(*args: Any, **kwargs: Any) -> Any:
        if len(args) == 1:
            return function(elements(args[0]), **_options(kwargs))
        if len(args) == 2:
            HOOKS["order"](*args)
        return function(*args, **_options(kwargs)) if kwargs else function(*args)

    return replacement


REPLACEMENTS.update({min: _extreme(min), max: _extreme(max)})


@handles(itertools.chain.from_iterable)
def _flattening(function: Any, rows: Any) -> Any:
    return function(map(elements, elements(rows)))


@handles(contextvars.Context.run)
def _run_in(method: Any, context: Any, callback: Any, /, *args: Any, **kwargs: Any) -> Any:
    """An event loop runs everything so, and also the native steps of its tasks, which only resume a coroutine."""
    is_step = hasattr(type(getattr(callback, "__self__", None)), "get_coro")
    return method(context, callback if is_step else resolve(callback), *args, **kwargs)


@handles(itertools.starmap)
def _starmap(function: Any, callback: Any, rows: Any) -> Any:
    return function(as_callback(callback), map(elements, elements(rows)))


def _taking_pairs(at: int) -> Callable[..., Any]:
    def handler(function: Any, /, *args: Any, **kwargs: Any) -> Any:
        given = list(args)
        if at < len(args) and not hasattr(meet(args[at]), "keys"):
            given[at] = map(elements, elements(args[at]))
        return function(*given, **kwargs)

    return handler


handles(dict, collections.OrderedDict)(_taking_pairs(0))
handles(dict.update, dict.__init__, collections.OrderedDict.update, collections.defaultdict)(_taking_pairs(1))


@handles(itertools.accumulate)
def _accumulate(function: Any, iterable: Any, func: Any = None, **kwargs: Any) -> Any:
    return function(elements(iterable), as_callback(func) or HOOKS["+"], **kwargs)


@handles(itertools.count)
def _count(function: Any, start: Any = 0, step: Any = 1) -> Any:
    if type(start) is type(step) is int:
        return function(start, step)
    return itertools.accumulate(itertools.repeat(step), HOOKS["+"], initial=start)


@handles(iter)
def _iter(function: Any, source: Any, *sentinel: Any) -> Any:
    return function(as_callback(source) if sentinel else elements(source), *sentinel)


@handles(reversed)
def _reversed(function: Any, sequence: Any) -> Any:
    return iter(elements(sequence[::-1])) if type(sequence) is np.ndarray else function(meet(sequence))


@handles(next)
def _next(function: Any, iterator: Any, *default: Any) -> Any:
    is_native = type(iterator) in (np.flatiter, np.broadcast) or id(iterator) in tape.taints
    return function(
        iter(elements(iterator)) if is_native or iterators.is_unseen(iterator) else meet(iterator), *default
    )


@handles(types.GeneratorType.send, types.GeneratorType.throw, types.GeneratorType.close)
@handles(*(kind.__next__ for kind in _ITERATORS))
@handles(types.CoroutineType.send, types.CoroutineType.throw, types.CoroutineType.close)
def _resume(method: Any, generator: Any, /, *args: Any) -> Any:
    return iterators.resume(method, generator, *map(meet, args))


@handles(types.CoroutineType.__await__, types.AsyncGeneratorType.asend, types.AsyncGeneratorType.__anext__, anext)
def _await(method: Any, awaitable: Any, /, *args: Any) -> Any:
    iterators.watch_awaited(awaitable, *args)
    return method(meet(awaitable), *map(meet, args))


@handles(list.__setitem__)
def _set_items(function: Any, items: Any, key: Any, value: Any) -> None:
    function(items, key, elements(value) if type(key) is slice else value)


handles(dict.__getitem__, dict.get, dict.pop, dict.setdefault)(memos.look_up)
handles(collections.OrderedDict.pop, collections.OrderedDict.setdefault)(memos.look_up)
handles(memos.CACHED.cache_clear)(memos.forget)
BY_TYPE[memos.CACHED] = lambda cached: functools.partial(memos.call_cached, cached)


@handles(getattr)
def _getattr(function: Any, owner: Any, name: str, *default: Any) -> Any:
    try:
        return HOOKS["attribute"](owner, name)
    except AttributeError:
        if not default:
            raise
        return default[0]


handles(setattr)(lambda _, owner, name, value: attributes.set_attribute(value, owner, name))
handles(operator.getitem)(lambda _, container, key: subscripts.subscript(container, key))
handles(operator.setitem)(lambda _, container, key, value: subscripts.store(value, container, key))
handles(operator.neg)(lambda _, value: HOOKS["negative"](value))
handles(operator.pos)(lambda _, value: HOOKS["positive"](value))
handles(operator.call)(lambda _, function, /, *args, **kwargs: call(function, *args, **kwargs))
for _symbol, _kind in OPERATORS.items():
    handles(_kind.function)(lambda _, left, right, symbol=_symbol: HOOKS[symbol](left, right))
    handles(_kind.in_place)(lambda _, left, right, symbol=_symbol: HOOKS[f"{symbol}="](left, right))


def _getter(get: Callable[[Any, Any], Any]) -> Callable[[Any], Any]:
    def replacement(getter: Any) -> Callable[[Any], Any]:
        keys = getter.__reduce__()[1]
        return lambda owner: get(owner, keys[0]) if len(keys) == 1 else tuple(get(owner, key) for key in keys)

    return replacement


def _method_caller(caller: Any) -> Callable[[Any], Any]:
    make, given = caller.__reduce__()
    name, *args = list(getattr(make, "args", [])) + list(given)
    return lambda owner: call(attributes.attribute(owner, name), *args, **getattr(make, "keywords", {}))


BY_TYPE[operator.itemgetter] = _getter(subscripts.subscript)
BY_TYPE[operator.attrgetter] = _getter(
    lambda owner, path: functools.reduce(attributes.attribute, path.split("."), owner)
)
BY_TYPE[operator.methodcaller] = _method_caller
BY_TYPE[types.GenericAlias] = lambda alias: alias if (made := resolve(alias.__origin__)) is alias.__origin__ else made
BY_TYPE[weakref.ref] = lambda reference: reference


def _sort_key(key: Any) -> Callable[..., Any]:
    """What `functools.cmp_to_key` made, perhaps before the recording."""
    for comparison in gc.get_referents(key):
        meet(comparison)
    return functools.partial(passing, key)


BY_TYPE[type(functools.cmp_to_key(max))] = _sort_key


def _of_referent(method: Any, proxy: Any, /, *args: Any) -> Any:
    """A proxy hands out its referent's bound methods."""
    own = special_method(proxy.__repr__.__self__, method.__name__)
    return method(proxy, *args) if own is None else call(own, *args)


BY_OWNER[weakref.ProxyType] = _of_referent


handles(__import__, importlib.import_module)(modules.load)
handles(importlib.reload)(modules.run_again)
handles(importlib.machinery.SourceFileLoader.exec_module)(
    lambda method, loader, module: modules.run_again(functools.partial(method, loader), module)
)
handles(compile, ast.parse, ast.literal_eval)(
    lambda function, /, *args, **kwargs: (
        unseen.call_native(function, *args, **kwargs) if tape.taints else function(*args, **kwargs)
    )
)


@handles(eval, exec)
def _evaluate(function: Any, source: Any, /, globals: Any = None, locals: Any = None, **kwargs: Any) -> Any:
    if id(source) in tape.taints:
        return unseen.call_native(function, source, globals or {}, locals)
    if globals is None:
        frame = sys._getframe(1)
        globals, locals = frame.f_globals, frame.f_locals if locals is None else locals
    if not isinstance(source, types.CodeType):
        source = compile(
            source.lstrip() if function is eval else source, "<string>", function.__name__, dont_inherit=True
        )
    return function(rewrite(source), globals, locals, **kwargs)


@handles(object.__reduce_ex__)
def _reduce(function: Any, value: Any, protocol: int) -> Any:
    """As `copy` uses it. A class's own `__reduce__` or `__getstate__` may be native."""
    own: Any = type(meet(value)).__reduce__
    if own is not object.__reduce__:
        return call(own, value)
    state: Any = type(value).__getstate__
    if state is not object.__getstate__ and not isinstance(state, types.FunctionType):
        return unseen.call_native(function, value, protocol)
    parts = function(value, protocol)
    if id(value) in tape.positions:  # of a subclass of float or complex, whose parts are new numbers
        for part, name in zip(parts[1][1:], ("real", "imag"), strict=False):
            moves.like(part, attributes.attribute(value, name))
    return parts

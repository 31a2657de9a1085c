"""Matrix products and `einsum`. Each is linear in every operand, and its transposes are products too."""

from __future__ import annotations

import math
import string
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy._core import multiarray

from tinyad.recorder import memory, moves, saving, tape, unseen
from tinyad.recorder.elementwise import CONTRACTIONS, PROXIES
from tinyad.recorder.entries import Multilinear
from tinyad.recorder.library.arrays import handles
from tinyad.recorder.memory import Saved
from tinyad.recorder.watching.calling import call
from tinyad.recorder.watching.following import followed


def multilinear(result: Any, operands: Sequence[Any], push: Callable[..., Any], pull: Callable[..., Any]) -> Any:
    places = [memory.place_of(operand) for operand in operands]
    if any(places):
        is_needed = [any(places[:k] + places[k + 1 :]) for k in range(len(places))]
        triples = zip(operands, places, is_needed, strict=True)
        saved = [saving.save(x, place) if needed else Saved(None, place) for x, place, needed in triples]
        tape.append(Multilinear(memory.activate(result), places, push, pull, saved if len(saved) > 1 else ()))
    return result


@followed
def _push_matmul(k: int, tangent: Any, a: Any, b: Any) -> Any:
    return a @ tangent if k else tangent @ b


def _matmul(result: Any, a: Any, b: Any) -> Any:
    is_row, is_column = a.ndim == 1, b.ndim == 1

    @followed
    def pull(k: int, g: Any, a: Any, b: Any) -> Any:
        other = (a if k else b).conj()
        if is_row and is_column:
            return g * other
        if k and is_column and other.ndim == 2:
            return g @ other
        g = g[..., None] if is_column else g[..., None, :] if is_row else g
        if k:
            found = (other[:, None] if is_row else other.mT) @ g
            return found[..., 0] if is_column else found
        found = g @ (other[None] if is_column else other.mT)
        return found[..., 0, :] if is_row else found

    return multilinear(result, (a, b), _push_matmul, pull)


@followed
def _matmul_of_objects(a: Any, b: Any) -> Any:
    if b.ndim == 1:
        return (a * b).sum(-1)
    return (a[:, None] * b).sum(-2) if a.ndim == 1 else (a[..., None] * b[..., None, :, :]).sum(-2)


CONTRACTIONS[np.matmul], PROXIES[np.matmul] = _matmul, _matmul_of_objects
for _name, _proxy in {
    "vecdot": followed(lambda a, b: (a.conj() * b).sum(-1)),
    "matvec": followed(lambda a, b: (a @ b[..., None])[..., 0]),
    "vecmat": followed(lambda a, b: (a.conj()[..., None, :] @ b)[..., 0, :]),
}.items():
    CONTRACTIONS[getattr(np, _name, _name)] = lambda result, a, b, proxy=_proxy: moves.like(result, call(proxy, a, b))


def _by_proxy(proxy: Callable[..., Any]) -> Callable[..., Any]:
    def handler(function: Any, a: Any, b: Any, out: Any = None) -> Any:
        given = [moves.as_operand(x) for x in (a, b)]
        if any(id(x) in tape.taints for x in given):
            return unseen.call_native(function, a, b, *(() if out is None else (out,)))
        arrays = [moves.converted(np.asarray, x) for x in given]
        if any(x.dtype == object for x in arrays):
            result = call(proxy, *arrays)
        elif not moves.is_active(given):
            result = function(*given)
        elif proxy is _dot and all(x.ndim in (1, 2) for x in arrays):
            result = _matmul(function(*given), *arrays)
        else:
            result = moves.like(function(*given), call(proxy, *arrays))
        if out is not None:
            moves.assign(out, moves.converted(np.asarray, result))
        return result if out is None else out

    return handler


@followed
def _dot(a: Any, b: Any) -> Any:
    if not a.ndim or not b.ndim:
        return a * b
    if b.ndim <= 2:
        return a @ b
    return (a @ np.moveaxis(b, -2, 0).reshape(a.shape[-1], -1)).reshape(a.shape[:-1] + b.shape[:-2] + b.shape[-1:])


handles(np.dot)(_by_proxy(_dot))
handles(np.inner)(_by_proxy(followed(lambda a, b: _dot(a, b.mT if b.ndim > 1 else b))))
handles(np.vdot)(_by_proxy(followed(lambda a, b: a.ravel().conj() @ b.ravel())))


def _subscripts(text: str, operands: Sequence[Any]) -> tuple[list[str], str]:
    """Those of the operands and of the result, with a letter for each axis."""
    left, arrow, right = text.replace(" ", "").partition("->")
    spare, terms = [letter for letter in string.ascii_letters if letter not in text], left.split(",")
    counts = [x.ndim - len(term.replace("...", "")) for term, x in zip(terms, operands, strict=True)]
    shared = "".join(spare[: max(counts)])
    if not arrow:
        right = "..." + "".join(sorted(letter for letter in set(left) - set(",.") if left.count(letter) == 1))
    expanded = [term.replace("...", shared[len(shared) - count :]) for term, count in zip(terms, counts, strict=True)]
    return expanded, right.replace("...", shared)


def _as_text(args: Sequence[Any]) -> tuple[str, Sequence[Any]]:
    if isinstance(args[0], str):
        return args[0], args[1:]
    letters = string.ascii_uppercase + string.ascii_lowercase
    lists = [*args[1::2], *args[-1:][: len(args) % 2]]
    terms = ["".join("..." if axis is ... else letters[axis] for axis in axes) for axes in lists]
    count = len(args) // 2
    return "->".join([",".join(terms[:count]), *terms[count:]]), args[: 2 * count : 2]


@handles(multiarray.c_einsum)
def _einsum(function: Any, /, *args: Any, out: Any = None, **kwargs: Any) -> Any:
    text, given = _as_text(args)
    operands = [moves.converted(np.asarray, x) for x in given]
    if any(x.dtype == object for x in operands):
        return unseen.call_native(function, *args, **kwargs, **({} if out is None else {"out": out}))
    result = function(text, *operands, **kwargs)
    is_view = isinstance(result, np.ndarray) and memory.owner_of(result) is memory.owner_of(operands[0])
    if not is_view and moves.is_active(operands):
        terms, wanted = _subscripts(text, operands)
        distinct = ["".join(dict.fromkeys(term)) for term in terms]
        diagonals = [
            x if a == b else function(f"{a}->{b}", x) for a, b, x in zip(terms, distinct, operands, strict=True)
        ]
        _contracted(result, diagonals, distinct, wanted)
    if out is not None:
        moves.assign(out, moves.converted(np.asarray, result))
    return result if out is None else out


def _contracted(result: Any, operands: Sequence[Any], terms: list[str], wanted: str) -> None:
    sizes = [dict(zip(term, x.shape, strict=True)) for term, x in zip(terms, operands, strict=True)]
    is_large = math.prod([max(own.get(letter, 1) for own in sizes) for letter in set("".join(terms))]) > 100_000

    @followed
    def push(k: int, tangent: Any, *factors: Any) -> Any:
        return np.einsum(f"{','.join(terms)}->{wanted}", *factors[:k], tangent, *factors[k + 1 :], optimize=is_large)

    @followed
    def pull(k: int, g: Any, *factors: Any) -> Any:
        others = [wanted, *terms[:k], *terms[k + 1 :]]
        kept = "".join(letter for letter in terms[k] if letter in "".join(others))
        given = [x.conj() for x in (*factors[:k], *factors[k + 1 :])]
        found = np.einsum(f"{','.join(others)}->{kept}", g, *given, optimize=is_large)
        return np.asarray(found)[tuple(slice(None) if letter in kept else None for letter in terms[k])]

    multilinear(result, operands, push, pull)

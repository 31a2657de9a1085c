"""Looks inside what `functools.lru_cache` returns, which has no public way to list or test its keys."""

from __future__ import annotations

import gc
import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from tinyad.frontend.values.dtypes import is_on_gpu


class Entries:
    """A live view. CPython's key is the arguments, then a mark and the keywords, and then perhaps all their types."""

    def __init__(self, cached: Any) -> None:
        parts = gc.get_referents(cached)
        self._cached, self._is_typed = cached, cached.cache_parameters()["typed"]
        self._keys = [part for part in parts if type(part) is dict and part is not vars(cached)][-1]
        self._mark = [part for part in parts if type(part) is object][-1]
        self._fresh_for: Any = None

    def has(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
        key = (*args, self._mark, *(part for pair in kwargs.items() for part in pair)) if kwargs else args
        if self._is_typed:
            key += tuple(map(type, (*args, *kwargs.values())))
        return key in self._keys

    def _call_for(self, key: Any) -> tuple[tuple[Any, ...], dict[str, Any]]:
        key = key if type(key) is tuple else (key,)
        count = next((k for k, part in enumerate(key) if part is self._mark), len(key) // (1 + self._is_typed))
        if count == len(key) or key[count] is not self._mark:
            return key[:count], {}
        rest = key[count + 1 :]
        named = rest[: (len(rest) - count) // 3 * 2] if self._is_typed else rest
        return key[:count], dict(zip(named[::2], named[1::2], strict=True))

    def are_fresh(self, owners: Sequence[Any], read: Sequence[Any]) -> bool:
        """Whether each is what the function gives now. That holds until the numbers and arrays in `read` change.

        Of the entries for objects, such as those of a method, only the ones for `owners` count.
        """
        if not self._keys:
            return True
        ids = [id(owner) for owner in owners]
        state = ids + [zlib.crc32(np.ascontiguousarray(x.get() if is_on_gpu(x) else x).data) for x in read]
        if state != self._fresh_for:
            calls = (self._call_for(key) for key in list(self._keys) if not _is_for_others(key, ids))
            self._fresh_for = state if all(self._is_fresh(*call) for call in calls) else None
        return self._fresh_for is not None

    def _is_fresh(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
        try:
            return repr(self._cached(*args, **kwargs)) == repr(self._cached.__wrapped__(*args, **kwargs))
        except Exception:
            return False


def _is_for_others(key: Any, ids: Sequence[int]) -> bool:
    parts = key if type(key) is tuple else ()
    objects = (part for part in parts if part.__class__.__eq__ is object.__eq__ and hasattr(part, "__dict__"))
    return any(id(part) not in ids and not callable(part) for part in objects)

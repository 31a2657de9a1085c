"""The positions of arrays' elements.

They belong to memory, not to arrays: a buffer has a *shadow* of the same layout, and a view of the buffer sees the
same view of the shadow. So views, subclasses and writes in place need no cases. Positions are kept as floats, since a
NumPy function that moves floats about, or makes complex numbers of them, then does the same to their positions.
"""

from __future__ import annotations

import ctypes
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy import ndarray

from tinyad.ir.errors import UnsupportedError
from tinyad.recorder import tape
from tinyad.recorder.layouts import holds_floats, shadow_dtype, unit_of
from tinyad.recorder.places import COMPLEX, FLOAT, Place, Scattered, Window


class Saved:
    """An operand as it was when it was read. `place` is None for a constant."""

    __slots__ = ("place", "value")

    def __init__(self, value: Any, place: Place | None) -> None:
        self.value, self.place = value, place


class Shadow(weakref.ref[Any]):
    """Of the array that owns a buffer. While `first` is not 0, the positions count up from it, and need no storage."""

    __slots__ = ("_address", "_stored", "first", "key", "length", "readers", "unit", "window")

    def __init__(self, owner: Any, forget: Callable[[Any], None]) -> None:
        self.key, self.first, self.unit = id(owner), 0, 8 if owner.dtype is FLOAT else unit_of(owner.dtype)
        self.window: Window | None = None  # of the array that the positions were made for, while `first` holds
        self._stored: Any = None
        self._address: int | None = None
        self.readers: list[Saved] = []  # those that must get a copy before the buffer is written
        size = owner.nbytes
        if owner.base is not None and not owner.flags.forc and not owner.flags.owndata:
            self._address, end = np.lib.array_utils.byte_bounds(owner)
            size = end - self._address
        self.length = size // self.unit

    def offset(self, array: Any) -> int:
        if self._address is None:
            if id(array) == self.key:
                return 0
            self._address = address_of(self())
        return (address_of(array) - self._address) // self.unit

    def strides(self, array: Any) -> tuple[int, ...]:
        return array.strides if self.unit == 8 else tuple(8 * stride // self.unit for stride in array.strides)

    def stored(self) -> Any:
        if self._stored is None:
            made = self._counted() if self.first else np.zeros(self.length)
            self._stored = made if self._stored is None else self._stored  # another thread may have been quicker
        return self._stored

    def _counted(self) -> Any:
        if self.window is not None:
            self.window.expose()
        return np.arange(self.first, self.first + self.length, dtype=float)

    def count_from(self, first: int, window: Window | None) -> None:
        self.first, self.window = first, window
        if self._stored is not None:
            self._stored[:] = self._counted()

    def is_all_of(self, array: Any) -> bool:
        is_dense = array.flags.forc or id(array) == self.key
        return bool(is_dense and array.nbytes == self.length * self.unit and unit_of(array.dtype) == self.unit)

    def release(self) -> None:
        for saved in self.readers:
            saved.value = saved.value.copy("K")
        self.readers.clear()


class _View(weakref.ref[Any]):
    __slots__ = ("key", "positions", "shadow")
    key: int
    positions: Any
    shadow: Shadow


shadows: dict[int, Shadow] = {}
views: dict[int, _View] = {}
"""By the id of an array whose elements have been asked for."""
guards: dict[int, list[Callable[[], None]]] = {}
"""By the id of an owner: what to call before the first write to its memory."""
addressed: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
"""By id, the arrays whose addresses a native library may have: those from before the call, those that it lent, and any
that the user's code has asked for its address or has given to one."""
borrowers: dict[int, set[int]] = {}
"""By the id of an object such as a tensor or a `ctypes` array, the ids of the arrays over its memory."""
_kept: list[Any] = []  # borrowers that have a shadow, since their memory outlives them


def address_of(array: Any) -> int:
    """Of its data, which is the first field after an object's header."""
    return _word_at(id(array) + object.__basicsize__).value


_word_at = ctypes.c_size_t.from_address
_base = ndarray.base.__get__
_WRITABLE = 0x400  # NPY_ARRAY_WRITEABLE


def forget(array: Any) -> None:
    """Drops the weak references to an array that owns its memory."""
    views.pop(id(array), None)
    shadows.pop(id(array), None)
    addressed.pop(id(array), None)


def lender_of(array: Any) -> Any:
    """The object whose memory it is, or None if that is an array."""
    lender = _base(owner_of(array))
    return lender.obj if type(lender) is memoryview else lender


def identity_of(item: Any) -> int:
    """Its id, which all views of one array's memory share."""
    return id(owner_of(item) if issubclass(type(item), ndarray) else item)


def owner_of(array: Any) -> Any:
    """The array from which all views of this memory descend."""
    owner, link = array, _base(array)
    while link is not None:
        if isinstance(link, ndarray):
            owner, link = link, _base(link)
        elif type(link) is np.nditer:
            link = _operand_behind(link, owner)
        else:  # a buffer, or what `as_strided` or Cython has put in between
            behind = link.obj if type(link) is memoryview else getattr(link, "base", None)
            link = None if behind is link else behind  # Cython's own arrays are their own base
    return owner


def _operand_behind(iterator: Any, view: Any) -> Any:
    try:
        return next((operand for operand in iterator.operands if np.may_share_memory(operand, view)), None)
    except ValueError:  # it has been closed
        return None


def shadow_of(array: Any) -> Shadow | None:
    return shadows.get(id(array if _base(array) is None else owner_of(array)))


def is_writable(array: Any) -> bool:
    """`flags.writeable` would warn for a result of `np.broadcast_arrays`."""
    return bool(array.flags.num & _WRITABLE)


def plain(array: Any) -> Any:
    return array if type(array) is ndarray else ndarray.view(array, ndarray)


def _forget_shadow(shadow: Shadow) -> None:
    shadows.pop(shadow.key, None)


def _forget_view(view: _View) -> None:
    views.pop(view.key, None)


def _made_shadow(array: Any) -> Shadow:
    owner = owner_of(array)
    if borrowers and id(owner) not in shadows and id(lender_of(owner)) in borrowers:
        _kept.append(owner)
    return shadows.get(id(owner)) or shadows.setdefault(id(owner), Shadow(owner, _forget_shadow))


def view_of(array: Any, shadow: Shadow) -> _View:
    view = views.get(id(array))
    if view is None or view.positions.shape != array.shape:
        view = _View(array, _forget_view)
        view.key, view.shadow, dtype = id(array), shadow, shadow_dtype(array.dtype, shadow.unit)
        if array.size:
            view.positions = ndarray(
                array.shape, dtype, shadow.stored(), 8 * shadow.offset(array), shadow.strides(array)
            )
        else:
            view.positions = np.zeros(array.shape, dtype)
        views[id(array)] = view  # only now, since other threads look there
    return view


def positions_of(array: Any) -> Any:
    """None if the array is constant."""
    shadow = shadow_of(array)
    return None if shadow is None or not holds_floats(array.dtype) else view_of(array, shadow).positions


def is_active(array: Any) -> bool:
    shadow = shadow_of(array)
    if shadow is None or not holds_floats(array.dtype):
        return False
    return bool(shadow.first or np.count_nonzero(view_of(array, shadow).positions))


def positions_to_write(array: Any) -> Any:
    shadow = _made_shadow(array)
    found = view_of(array, shadow).positions
    shadow.first, shadow.window = 0, None
    return found


def place_of(value: Any) -> Place | None:
    """Of a scalar, or of an array of numbers."""
    if not isinstance(value, ndarray):
        position = tape.positions.get(id(value))
        return position and (Window(position, (), ()) if type(position) is int else Scattered(position))
    shadow = shadows.get(id(value))
    if shadow is not None and (window := shadow.window) and window.first == shadow.first:  # noqa: SIM102
        if value.shape == window.shape and value.strides == window.strides and value.dtype is FLOAT:
            return window
    shadow = shadow or shadow_of(value)
    if shadow is None or value.dtype.kind not in "fc" or not value.size:
        return None
    if shadow.first and (id(value) == shadow.key or value.flags.forc or not _may_repeat(value)):
        return _window_of(value, shadow)
    found = view_of(value, shadow).positions
    return Scattered(found) if np.count_nonzero(found) else None


def _window_of(array: Any, shadow: Shadow) -> Window:
    layout = shadow.first + shadow.offset(array), array.shape, shadow.strides(array)
    dtype, whole = FLOAT if array.dtype is FLOAT else shadow_dtype(array.dtype, shadow.unit), shadow.window
    if whole is not None and dtype is FLOAT and layout == (whole.first, whole.shape, whole.strides):
        return whole
    return Window(*layout, dtype, whole)


def _may_repeat(array: Any) -> bool:
    reach = array.itemsize
    for stride, extent in sorted(zip(map(abs, array.strides), array.shape, strict=True)):
        if extent > 1 and stride < reach:
            return True
        reach += stride * (extent - 1)
    return False


def activate(value: Any) -> Window:
    """Gives new positions to a new scalar, or to all elements of an array."""
    if type(value) is ndarray and value.base is None and value.dtype is FLOAT and id(value) not in shadows:
        shadow = shadows[id(value)] = Shadow(value, _forget_shadow)
        window = Window(tape.reserve(shadow.length) if shadow.length else 0, value.shape, value.strides)
        if shadow.length:
            shadow.first, shadow.window, window.is_exclusive = window.first, window, True
        return window
    is_array = isinstance(value, ndarray)
    is_complex = value.dtype.kind == "c" if is_array else isinstance(value, complex | np.complexfloating)
    dtype = COMPLEX if is_complex else FLOAT
    if not is_array:
        first = tape.reserve(dtype.itemsize // 8)
        tape.activate(value, complex(first, first + 1) if is_complex else first)
        return Window(first, (), (), dtype)
    shadow = _made_shadow(value)
    if value.size and shadow.is_all_of(value):
        first = tape.reserve(shadow.length)
        window = Window(first + shadow.offset(value), value.shape, shadow.strides(value), dtype)
        window.is_exclusive = dtype is FLOAT and window.first == first
        shadow.count_from(first, window if window.is_exclusive else None)
        return window
    count = value.size * dtype.itemsize // 8
    first = tape.reserve(count)
    counted = np.arange(first, first + count, dtype=float).view(dtype).reshape(value.shape)
    positions_to_write(value)[...] = counted
    return Window(first, value.shape, counted.strides, dtype)


def share_positions(target: Any, source: Any) -> bool:
    """Makes a copy of a whole buffer count as the buffer does, if their layouts allow it."""
    given = shadow_of(source)
    if given is None or not given.first or (target.shape, target.strides) != (source.shape, source.strides):
        return False
    if target.dtype != source.dtype or not source.size or not source.flags.forc:
        return False
    own = _made_shadow(target)
    if is_possible := own.is_all_of(target) and own.unit == given.unit:
        own.count_from(given.first + given.offset(source), given.window)
    return is_possible


def refuse_write() -> None:
    """The guard of memory that a differentiated argument shares with something else."""
    raise UnsupportedError(
        "the function writes an array that shares memory with a differentiated argument, "
        "so it has no partial derivatives",
        "Pass a copy.",
    )


def before_write(array: Any, is_sure: bool = True) -> None:
    key = id(array if _base(array) is None else owner_of(array))
    if key in guards:
        waiting = guards.pop(key, [])
        if not is_sure and refuse_write in waiting:
            guards[key] = [guard for guard in waiting if guard is refuse_write]
        for guard in waiting:
            if is_sure or guard is not refuse_write:
                guard()
    if (shadow := shadows.get(key)) is not None and shadow.readers:
        shadow.release()


def clear() -> None:
    for table in (views, shadows, guards, addressed, borrowers, _kept):
        table.clear()

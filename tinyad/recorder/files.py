"""Which files may hold active values, so that what is read back from them can be tainted."""

from __future__ import annotations

import contextlib
import io
import itertools
import os
import sys
import time
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from tinyad.recorder import poison, reach, tape
from tinyad.recorder.causes import Cause

_FILES = (io.FileIO, io.BufferedReader, io.BufferedRandom, io.TextIOWrapper)
_CLOCK_SLACK = 0.02  # seconds by which a file's time may lag

_written: dict[tuple[int, int] | None, Cause] = {}
"""By device and inode. None stands for every file."""
_unknown: list[tuple[float, Cause]] = []
"""When native code first took active values that it may have written to some file."""
_names: list[tuple[float, Cause]] = []
"""When a file was first named after active values."""
maps: list[Any] = []
"""Writable `np.memmap`s, whose files hold whatever they do."""
_readers: dict[tuple[int, int] | None, list[Any]] = {}
"""Open files and `np.memmap`s, under the same keys. Here None is for pipes, which may bring an answer to anything."""


def any_cause() -> Cause | None:
    """None if no file can hold an active value."""
    return next(itertools.chain(_written.values(), (cause for _, cause in (*_unknown, *_names))), None)


def cause_for_all() -> Cause | None:
    """None unless another process has had an active value."""
    return _written.get(None)


def _status(name: Any) -> os.stat_result | None:
    with contextlib.suppress(TypeError, ValueError, OSError), tape.Pause():
        return os.stat(name)
    return None


def note(name: Any, cause: Cause) -> None:
    """For a path or a descriptor that has been written to. None is for any file at all."""
    if (status := _status(name)) is None and name is not None:
        return
    key = status and (status.st_dev, status.st_ino)
    if (earlier := _written.get(key)) and earlier is not cause:
        cause.inputs = list(dict.fromkeys([*earlier.inputs[-1000:], *cause.inputs]))
    _written[key] = cause
    for reader in (x for at in (list(_readers) if key is None else (key, None)) for x in _readers.pop(at, ())):
        poison.spoiled(reader, Cause(cause.function, cause.inputs, {}, cause.advice))


def note_write(target: Any, cause: Cause) -> None:
    """For a file object or a buffer."""
    with contextlib.suppress(AttributeError, OSError, ValueError):
        if target not in (sys.stdout, sys.stderr) and target.writable():
            note(target.fileno(), cause)
            target.flush()  # a tainted file is kept alive, so it may not be closed when Python would close it


def write_position(file: Any) -> int | None:
    """None unless it is one of the standard library's own, and can be written."""
    with contextlib.suppress(OSError, ValueError):
        return file.tell() if type(file).__module__ == "_io" and file.writable() else None
    return None


def note_unknown_write(cause: Cause) -> None:
    if not _unknown:
        _unknown.append((time.time() - _CLOCK_SLACK, cause))


def note_names(paths: Iterable[Any]) -> None:
    """For those that are being given to files."""
    if tape.taints and not _names:
        found = reach.walk(paths, reach.nowhere)
        _names.extend((time.time() - _CLOCK_SLACK, tape.taints[id(x)]) for x in found if type(x) in (str, bytes))


def cause_for_names(folder: Any) -> Cause | None:
    """None unless it has changed since the names of files could hold active values, as native code's may."""
    status = _status(folder) if _names or _unknown else None
    return next(
        (cause for since, cause in (*_names, *_unknown) if status and status.st_mtime >= since), cause_for_all()
    )


def note_open(found: Sequence[Any]) -> None:
    maps.extend(item for item in found if type(item) is np.memmap and item.flags.writeable and item.filename)
    for item in found:
        with contextlib.suppress(OSError, ValueError):  # it is closed, or has no descriptor
            is_map = type(item) is np.memmap and item.filename and not item.flags.writeable
            if is_map or (type(item) in _FILES and item.readable()):
                status = _status(item.filename if is_map else item.fileno()) if is_map or item.seekable() else None
                _readers.setdefault(status and (status.st_dev, status.st_ino), []).append(item)


def cause_at(name: Any) -> Cause | None:
    """For a path or a descriptor that is being read."""
    if any_cause() is None or (status := _status(name)) is None:
        return None
    changed = (cause for since, cause in _unknown if status.st_mtime >= since)
    return _written.get(None) or _written.get((status.st_dev, status.st_ino)) or next(changed, None)


def cause_for_paths(args: Iterable[Any]) -> Cause | None:
    """For a native function, which may read any file that it is given the name of."""
    paths = (arg for arg in args if isinstance(arg, str | bytes | os.PathLike)) if any_cause() else ()
    return next(filter(None, map(cause_at, filter(_is_file, paths))), None)


def _is_file(path: Any) -> bool:
    with tape.Pause():
        return os.path.isfile(path)


def clear() -> None:
    for table in (_written, _unknown, _names, maps, _readers):
        table.clear()

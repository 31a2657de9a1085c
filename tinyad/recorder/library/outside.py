"""Native functions through which active values may leave the process, or come back."""

from __future__ import annotations

import io
import mmap
import os
import shutil
import sys
import traceback
import warnings
from typing import Any

import numpy as np

from tinyad.recorder import files, poison, reach, tape, unseen
from tinyad.recorder.calls import BY_OWNER, handles, passing
from tinyad.recorder.library.arrays import methods
from tinyad.recorder.watching.following import meet


def _note_maps() -> None:
    for array in files.maps:
        if cause := poison.cause_for(np.memmap, [array]):
            files.note(array.filename, cause)


@handles(np.memmap)
def _map(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    _note_maps()
    with tape.Pause():
        array = function(*args, **kwargs)
    files.note_open([array])
    cause = array.filename and array.mode != "w+" and files.cause_at(array.filename)
    return poison.spoiled(array, cause) if cause else array


@handles(open, io.FileIO)
def _open(function: Any, file: Any, /, *args: Any, **kwargs: Any) -> Any:
    _note_maps()
    opened = passing(function, file, *args, **kwargs)
    files.note_open([opened])
    if opened.readable() and (cause := files.cause_at(opened.fileno())):
        tape.taint(opened, cause)
    return opened


@handles(np.fromfile, os.read, mmap.mmap)
def _read(function: Any, file: Any, /, *args: Any, **kwargs: Any) -> Any:
    _note_maps()
    result = unseen.call_native(function, file, *args, **kwargs)
    cause = files.cause_at(file)
    return result if cause is None else poison.spoiled(result, cause)


@handles(np.ndarray.tofile, np.ndarray.dump, os.write)
def _write(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    result, cause = unseen.run_unseen(function, args, kwargs)
    if cause is not None:
        files.note(args[function is not os.write], cause)
    return result


@handles(print)
def _print(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    is_console = isinstance(sys.stdout, io.IOBase) and not isinstance(sys.stdout, io.StringIO)
    if is_console and kwargs.get("file") in (None, sys.stderr, sys.stdout):
        with tape.Pause(
            not reach.ATOMS.issuperset(map(type, args)) and all(isinstance(x, np.ndarray | str) for x in args)
        ):
            return function(*map(meet, args), **kwargs)
    return unseen.call_native(function, *args, **{"file": sys.stdout} | kwargs)


def _to_another_process(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """It may read any file that has been written, and write any other."""
    _note_maps()
    is_method = hasattr(function, "__objclass__")
    if is_method and (earlier := files.any_cause()):
        tape.taint(args[0], earlier)  # so the call is watched, since a socket may write into an array
    result, cause = unseen.run_unseen(function, args, kwargs)
    if is_method and cause:
        tape.taint(args[0], cause)
    if function is getattr(os, "fork", None):
        cause = poison.cause_for(function, reach.of_callers())
    if cause := cause or files.any_cause():
        files.note(None, cause)
    return result if cause is None else poison.spoiled(result, cause)


handles(*methods("system fork posix_spawn posix_spawnp putenv", os))(_to_another_process)
handles(traceback.format_exception, traceback.format_exception_only, warnings.formatwarning)(unseen.call_native)
handles(shutil.copyfile)(_to_another_process)
BY_OWNER.update(
    dict.fromkeys(["_posixsubprocess", "_socket", "_ssl", "_sqlite3", "sqlite3", "_dbm", "_gdbm"], _to_another_process)
)

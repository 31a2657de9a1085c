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
from tinyad.recorder.calls import BY_OWNER, BY_PACKAGE, handles, passing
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
    files.note_names([file] if opened.writable() else [])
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
    files.note_names(args[1:2] if function is not os.write else [])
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


def _describe_error(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Some take the error that is being handled, and write to the standard error stream, without being given either."""

    def described(*_: Any) -> Any:
        return function(*args, **kwargs)

    stream = sys.stderr if isinstance(sys.stderr, io.StringIO) and "print" in function.__name__ else None
    result, cause = unseen.run_unseen(described, [sys.exception(), stream], {}, name=function)
    return result if cause is None else poison.spoiled(result, cause)


@handles(*methods("open mkdir mkfifo rename replace link symlink", os))
def _name(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    files.note_names([*args, *kwargs.values()])
    return unseen.call_native(function, *args, **kwargs)


@handles(os.listdir, os.scandir, os.readlink)
def _list_names(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    result = unseen.call_native(function, *args, **kwargs)
    path = next(iter([*args, kwargs.get("path")])) or "."
    with tape.Pause():
        cause = files.cause_for_names(os.path.dirname(path) or "." if function is os.readlink else path)
    return poison.spoiled(result, cause) if cause else result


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
handles(warnings.formatwarning)(unseen.call_native)
handles(shutil.copyfile)(_to_another_process)
BY_PACKAGE["traceback"] = _describe_error
handles(traceback.TracebackException)(_describe_error)
BY_OWNER.update(
    dict.fromkeys(["_posixsubprocess", "_socket", "_ssl", "_sqlite3", "sqlite3", "_dbm", "_gdbm"], _to_another_process)
)

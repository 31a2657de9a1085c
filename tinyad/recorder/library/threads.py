"""Threads from before the call. The loop of one keeps its own bytecode, and so is not followed."""

from __future__ import annotations

import functools
import queue
import threading
import time
from types import FrameType
from typing import Any

from tinyad.frontend.source import is_rewritten
from tinyad.ir.errors import UnsupportedError
from tinyad.recorder import other_threads, poison, reach, tape, unseen
from tinyad.recorder.calls import handles, passing
from tinyad.recorder.causes import Cause
from tinyad.recorder.exchanges import Exchange
from tinyad.recorder.installed import is_installed
from tinyad.recorder.watching.following import package_with

ADVICE = "It was started before the call, so it cannot be followed. Start it in the function, or use a thread pool."
_ANSWER = "a thread's answer"

_sent: list[Cause] = []
_signalled: list[unseen.Watch] = []
packages_of_earlier: set[str] = set()
"""Those whose code such a thread was running as the recording began."""


def clear() -> None:
    _sent.clear()
    _signalled.clear()
    _first_held.cache_clear()


def note_earlier(function: Any, constants: Any) -> Exchange | None:
    def is_own(package: str) -> bool:
        return reach.is_foreign(package) and not is_installed(package)

    def may_serve(thread: int, frame: FrameType) -> bool:
        """The main thread waits for its workers' calls, and serves none."""
        is_main = thread == threading.main_thread().ident
        return not is_main and _is_earlier(thread, frame) and is_own(package_with(frame.f_globals))

    packages_of_earlier.clear()
    packages_of_earlier.update(package_with(frame.f_globals) for frame in other_threads.frames(_is_earlier))
    frames = list(other_threads.frames(may_serve)) if packages_of_earlier else []
    return Exchange(frames, list(reach.walk([function, constants], is_own)), is_own) if frames else None


def check(exchange: Exchange | None) -> None:
    if exchange and exchange.may_have_answered(was_sent=bool(_sent)):
        raise UnsupportedError(f"the result may depend on {_ANSWER}, through data that both of them change", ADVICE)


def _is_earlier(thread: int, frame: FrameType) -> bool:
    is_recording = any(stretch.thread == thread for stretch in tape.open_stretches)
    return not is_recording and not is_rewritten(frame.f_code) and reach.is_foreign(package_with(frame.f_globals))


def _held_by_earlier_threads() -> list[Any]:
    return list(reach.walk(other_threads.variables_of(other_threads.frames(_is_earlier)), reach.is_foreign))


@functools.cache
def _first_held() -> dict[int, Any]:
    return {id(item): item for item in _held_by_earlier_threads()}


@handles(queue.Queue.put, queue.Queue.put_nowait, queue.SimpleQueue.put, queue.SimpleQueue.put_nowait)
def _put(method: Any, line: Any, item: Any, *args: Any, **kwargs: Any) -> Any:
    if not _sent and id(line) in _first_held():
        _sent.extend(filter(None, [poison.cause_for(_ANSWER, list(reach.walk([item])), ADVICE)]))
    return _signal(method, line, item, *args, **kwargs)


@handles(queue.Queue.get, queue.Queue.get_nowait, queue.SimpleQueue.get, queue.SimpleQueue.get_nowait)
def _get(method: Any, /, *args: Any, **kwargs: Any) -> Any:
    item = _wait(method, *args, **kwargs)
    return poison.spoiled(item, _sent[0]) if _sent else item


@handles(threading.Event.set, threading.Condition.notify, threading.Condition.notify_all, threading.Semaphore.release)
def _signal(method: Any, receiver: Any, /, *args: Any, **kwargs: Any) -> Any:
    """If such a thread may get an active value, all that it can reach is watched until the next wait has ended."""
    if not _signalled and _first_held() and (method is time.sleep or _sent or id(receiver) in _first_held()):
        found = _held_by_earlier_threads()
        if cause := next(iter(_sent), None) or poison.cause_for(_ANSWER, found, ADVICE):
            _signalled.append(unseen.Watch(found, cause))
    return passing(method, receiver, *args, **kwargs)


@handles(threading.Event.wait, threading.Condition.wait, threading.Condition.wait_for, threading.Semaphore.acquire)
@handles(threading.Barrier.wait, threading.Thread.join, queue.Queue.join, time.sleep)
def _wait(method: Any, /, *args: Any, **kwargs: Any) -> Any:
    result = _signal(method, *args, **kwargs)
    while _signalled:
        _sent.append((watch := _signalled.pop()).cause)
        watch.poison_changes()
    return result

"""A function that is ready to be called on CuPy arrays."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tinyad.ir.core import Function, Op, walk
from tinyad.ir.errors import UnsupportedError, with_location
from tinyad.ir.ops import cache, cf, scf
from tinyad.runtime.cuda.codegen import Module
from tinyad.runtime.cuda.device import Buffer, Device, current_device
from tinyad.runtime.cuda.host import Call, KernelFailure
from tinyad.runtime.cuda.launches import Launcher, Room
from tinyad.runtime.cuda.plan import Kernel, Plan

MAX_ITERATIONS = 1_000_000
_CAP_VARIABLE = "TINYAD_CUDA_MAX_ITERATIONS"
_GROWTH = 4


def _max_iterations() -> int:
    text = os.environ.get(_CAP_VARIABLE) or str(MAX_ITERATIONS)
    if not (text.isascii() and text.isdigit() and 0 < int(text) < 1 << 63):
        raise ValueError(f"{_CAP_VARIABLE} must be a positive integer, not {text!r}")
    return int(text)


class Executable:
    """`written` gives the positions of the arguments that the function writes."""

    def __init__(self, function: Function, written: Sequence[int]) -> None:
        self.module, self.written = Module(Plan(function)), written
        self._rooms = {kernel: Room.first(kernel) for kernel in self.module.kernels}
        self._may_outgrow = any(code.storage.stacks or code.storage.has_heap for code in self.module.kernels.values())
        self._loaded: dict[Device, dict[Kernel, tuple[Launcher, Callable[..., None]]]] = {}

    def __call__(self, *arguments: Any) -> list[Any]:
        device, function = current_device(), self.module.plan.function
        for pair in function.overlaps:
            if isinstance(arguments[pair[0]], np.ndarray) and not set(pair).isdisjoint(self.written):
                raise UnsupportedError(
                    "the function writes a NumPy array that shares memory with another, while it runs on a GPU",
                    "Make them CuPy arrays.",
                )
        given = [
            device.receive(a) if arg.is_memref else a for arg, a in zip(function.body.args, arguments, strict=True)
        ]
        try:
            return self._run(device, given)
        finally:
            for position in self.written:
                if isinstance(arguments[position], np.ndarray):
                    arguments[position][...] = device.download(given[position])

    def _run(self, device: Device, given: list[Any]) -> list[Any]:
        launchers, rooms, cap = self._launchers(device), dict(self._rooms), _max_iterations()
        written: list[Buffer] = [given[position] for position in self.written if self._may_outgrow]
        originals = [device.array(buffer).copy() for buffer in written]
        shown = 0
        while True:
            call = Call(self.module, launchers, device, rooms, cap, shown)
            try:
                results = call.results(given)
            except KernelFailure as failure:
                site, details = failure.site, failure.details
            else:
                self._rooms = rooms
                return results
            if site.kind is cf.assert_:
                raise cf.failure(site, _decoded(site, details))
            if site.kind is scf.while_:
                advice = f"If it should, raise the limit with the environment variable {_CAP_VARIABLE}"
                message = f"a while loop in a GPU kernel ran for more than {cap} iterations. {advice}"
                raise with_location(RuntimeError, message, site.location)
            self._make_room(site, rooms)
            shown = max(shown, call.shown)
            for buffer, original in zip(written, originals, strict=True):
                device.array(buffer)[...] = original

    def _make_room(self, site: Op, rooms: dict[Kernel, Room]) -> None:
        kernel = next(kernel for kernel in rooms if site in walk(kernel.ops))
        depth, words = rooms[kernel]
        rooms[kernel] = Room(depth * _GROWTH, words) if site.kind is cache.push else Room(depth, words * _GROWTH)

    def _launchers(self, device: Device) -> dict[Kernel, tuple[Launcher, Callable[..., None]]]:
        if device not in self._loaded:
            kernels = self.module.kernels
            functions = device.compile(self.module.source, [code.name for code in kernels.values()])
            self._loaded[device] = {
                kernel: (Launcher(kernel, code), function)
                for (kernel, code), function in zip(kernels.items(), functions, strict=True)
            }
        return self._loaded[device]


def _decoded(check: Op, words: np.ndarray[Any, Any]) -> list[Any]:
    types = [detail.scalar for detail in check.operands[1:]]
    return [
        type.dtype.type(word.view(np.float64)) if type.is_float else bool(word) if type.dtype == bool else int(word)
        for type, word in zip(types, words, strict=False)
    ]

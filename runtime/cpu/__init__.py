"""The CPU back end: IR to machine code for the host, through llvmlite.

`generate` makes `NativeCode`, which can be kept in the `disk_cache`, and `load` makes that callable.
"""

from __future__ import annotations

from tinyad.ir.core import Function
from tinyad.runtime.cpu.codegen import generate
from tinyad.runtime.cpu.executable import Executable, load
from tinyad.runtime.cpu.native_code import NativeCode
from tinyad.runtime.cpu.tasks import thread_count

__all__ = ["Executable", "NativeCode", "compile_function", "generate", "load", "thread_count"]


def compile_function(function: Function) -> Executable:
    return load(generate(function))

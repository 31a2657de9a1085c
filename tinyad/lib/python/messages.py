"""`print`, warnings and logging, which call back into Python at run time, and the contexts that silence things."""

from __future__ import annotations

import contextlib
import functools
import logging
import sys
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tinyad.frontend import registry
from tinyad.frontend.calls import call, takes_choices
from tinyad.frontend.control.export import call_back
from tinyad.frontend.control.specialise import static
from tinyad.frontend.error_modes import require_passive
from tinyad.frontend.objects.attributes import get_attribute
from tinyad.frontend.registry import implements
from tinyad.frontend.stage import builder, current, refuse
from tinyad.frontend.syntax.handlers import InertContext
from tinyad.frontend.values.text import as_text, joined
from tinyad.ir.ops import extern
from tinyad.lib.python.strings import percent_format

_STANDARD_OUTPUT, _STANDARD_ERROR = object(), object()
_warned: dict[Any, Any] = {}  # lets `warnings` show each message once


def _send(name: str, message: Any, deliver: Callable[[str], object]) -> None:
    text = as_text(message)
    template = text.template
    if not current().silent:
        call_back(name, tuple(text.details), lambda details: deliver(template.format(*details)), visible=True)


def _show_operands(xp: Any, *held: Any) -> Sequence[Any]:
    """What a message does when it is read from IR text, which holds its numbers but not its words."""
    print(*held)
    return ()


for _name in ("print", "warn", "log"):
    extern.publish(extern.Routine(_name, _show_operands, visible=True, key=_name))


@implements(print)
@takes_choices
def print_(*values: Any, sep: str | None = " ", end: str | None = "\n", file: Any = None, flush: bool = False) -> None:
    if not any(file is known for known in (None, _STANDARD_OUTPUT, _STANDARD_ERROR)):
        refuse("print can write only to sys.stdout and sys.stderr", "Return the text, and write it outside.")
    stream, flush = "stderr" if file is _STANDARD_ERROR else "stdout", static(flush, "flush")
    parts = [part for value in values for part in (" " if sep is None else sep, call(str, value))]
    text = joined([*parts[1:], "\n" if end is None else end])
    _send("print", text, lambda text: print(text, end="", file=getattr(sys, stream), flush=flush))


def _stream(owner: Any, name: str) -> Any:
    streams = {"stdout": _STANDARD_OUTPUT, "stderr": _STANDARD_ERROR}
    return streams.get(name, NotImplemented) if owner is sys else NotImplemented


registry.OBJECT_ATTRIBUTES.append(_stream)


@implements(warnings.warn)
def warn(message: Any, category: type[Warning] | None = None, stacklevel: int = 1) -> None:
    place, kind = builder().location, getattr(message, "error", category or UserWarning)
    text = getattr(message, "message", message)
    _send("warn", text, lambda text: warnings.warn_explicit(text, kind, place.file, place.line, registry=_warned))


def _log(level: int, logger: Any, msg: Any, *args: Any) -> None:
    name = logger and get_attribute(logger, "name")
    if logger and logger.source_.value not in (logging.root, logging.root.manager.loggerDict.get(name)):
        refuse("only a logger from logging.getLogger compiles", "Get it from there.")
    _send("log", percent_format(msg, args) if args else msg, lambda text: logging.getLogger(name).log(level, text))


for _name in ("debug", "info", "warning", "error"):
    _level = getattr(logging, _name.upper())
    implements(getattr(logging.Logger, _name))(functools.partial(_log, _level))
    implements(getattr(logging, _name))(functools.partial(_log, _level, None))


@implements(np.errstate)
def errstate(**modes: str) -> InertContext:
    require_passive(modes, "Test with np.isfinite, and raise the error yourself.")
    return InertContext()


@implements(warnings.simplefilter, warnings.filterwarnings)
def ignore_warnings(action: str, *args: Any, **kwargs: Any) -> None:
    """Compiled code gives none of NumPy's warnings in any case."""
    if action != "ignore":
        refuse("a compiled function can only ignore warnings", "Set the filter outside the function.")


implements(warnings.catch_warnings)(lambda: InertContext())
implements(contextlib.nullcontext)(lambda enter_result=None: InertContext(enter_result))
implements(contextlib.suppress)(lambda *errors: InertContext(suppressed=errors))

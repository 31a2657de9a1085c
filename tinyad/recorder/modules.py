"""Modules that the function loads. That is not followed, so what one derives from active settings is poisoned."""

from __future__ import annotations

import sys
import sysconfig
from collections.abc import Callable
from types import ModuleType
from typing import Any

from tinyad.recorder import files, poison, reach, tape
from tinyad.recorder.aside import aside

_ADVICE = "It was computed as the module was loaded. Compute it in a function."
_INSTALLED = tuple({sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")})


def load(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """A call of `__import__` or the like."""
    count = len(sys.modules)
    with tape.Pause(), aside:
        found = function(*args, **kwargs)
    if len(sys.modules) > count and tape.is_recording():
        for module in filter(_is_users, list(sys.modules.values())[count:]):
            _poison_new(module, {})
    return found


def run_again(function: Callable[..., Any], module: ModuleType) -> Any:
    before = dict(vars(module))
    found = load(function, module)
    _poison_new(module, before)
    return found


def _is_users(module: Any) -> bool:
    path = vars(module).get("__file__") if type(module) is ModuleType else None
    return path is not None and not path.startswith(_INSTALLED) and reach.is_foreign(module.__name__.partition(".")[0])


def _poison_new(module: ModuleType, before: dict[str, Any]) -> None:
    own = list(vars(module).values())
    imported = [value for other in filter(_is_users, own) for value in vars(other).values()]
    active = list(filter(reach.is_active, reach.walk([*own, *imported])))
    cause = poison.cause_for(f"a variable of the module {module.__name__}", active, _ADVICE)
    if cause := cause or files.cause_at(vars(module).get("__file__")):
        cause.given |= {id(item): item for item in reach.walk(imported)}
        poison.spoil_contents(vars(module), before | {"__builtins__": vars(module).get("__builtins__")}, cause)

"""Whether what is logged may come back. Following `logging` makes it a hundred times slower, so that is avoided."""

from __future__ import annotations

import io
import logging
from typing import Any

from tinyad.recorder import reach
from tinyad.recorder.installed import is_large
from tinyad.recorder.watching.following import package_named


def are_read_back() -> bool:
    """They may be if a handler writes to a string, or runs the user's code."""
    handlers = filter(None, [reference() for reference in vars(logging)["_handlerList"]])
    return any(
        any(map(_is_own, (handler, handler.formatter, *handler.filters)))
        or (type(handler) is logging.StreamHandler and type(vars(handler).get("stream")) is io.StringIO)
        for handler in handlers
    )


def _is_own(part: Any) -> bool:
    package = package_named(str(getattr(part, "__module__", "logging")))
    return reach.is_foreign(package) and not is_large(package)

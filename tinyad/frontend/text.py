"""Strings that hold run-time numbers, for error messages and `print`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tinyad.frontend.containers import List, leaves
from tinyad.frontend.kinds import Ephemeral
from tinyad.frontend.stage import as_template, current
from tinyad.frontend.values import Staged


class Text(Ephemeral):
    """`template.format(*details)`, where the details are staged."""

    def __init__(self, template: str, details: Sequence[Any]) -> None:
        self.template, self.details = template, list(details)
        self.born = current().clock


def as_text(value: Any) -> Text:
    value = formatted(value)
    return value if isinstance(value, Text) else Text(as_template(value), [])


def joined(parts: Sequence[Any]) -> str | Text:
    if all(isinstance(part, str) for part in parts):
        return "".join(parts)
    texts = [as_text(part) for part in parts]
    return Text("".join(text.template for text in texts), [detail for text in texts for detail in text.details])


def formatted(value: Any, specification: str = "", conversion: str | None = None) -> str | Text:
    field = "{" + (f"!{conversion}" if conversion else "") + (f":{specification}" if specification else "") + "}"
    if isinstance(value, Text):
        return value
    if isinstance(value, Staged):
        return Text(field, [value])
    if isinstance(value, tuple | List) and any(isinstance(leaf, Staged) for leaf in leaves(value)):
        parts = [part for item in value for part in (formatted(item), ", ")][:-1]
        return joined(
            ["[", *parts, "]"] if isinstance(value, List) else ["(", *parts, ",)" if len(value) == 1 else ")"]
        )
    return field.format(value)

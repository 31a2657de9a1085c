"""Attributes, and the user's own classes: their construction, methods, properties and operators."""

from __future__ import annotations

import dataclasses
import enum
import functools
import inspect
import operator
from collections.abc import Callable
from types import MemberDescriptorType, ModuleType, SimpleNamespace
from typing import Any

from tinyad.frontend import registry
from tinyad.frontend.calls import call
from tinyad.frontend.containers import Instance, settled
from tinyad.frontend.control import distribute, usable
from tinyad.frontend.exceptions import Raised
from tinyad.frontend.functions import Closure, Frame, Native, Partial
from tinyad.frontend.heap import UNBOUND
from tinyad.frontend.kinds import Choice
from tinyad.frontend.stage import current, fail, refuse
from tinyad.frontend.values import Array, Scalar, Staged

_MIRRORED = {"lt": "gt", "gt": "lt", "le": "ge", "ge": "le", "eq": "eq", "ne": "ne"}


class InertContext:
    """A context manager that changes nothing which compiled code can see."""


@dataclasses.dataclass
class Super:
    instance: Instance
    after: type

    @staticmethod
    def inside(frame: Frame) -> Super:
        cls, first = frame.find("__class__"), frame.find(frame.source.node.args.args[0].arg)
        assert cls and first
        return Super(first.value, cls.value)


def get_attribute(owner: Any, name: str) -> Any:
    inputs = current().inputs
    if isinstance(usable(owner), Choice):
        methods = name in registry.METHODS or any(name in vars(cls) for cls in (list, dict, str))
        if methods:
            return Native(
                lambda *args, **kwargs: distribute(owner, lambda one: call(get_attribute(one, name), *args, **kwargs))
            )
        return distribute(owner, lambda one: get_attribute(one, name))
    for hook in registry.OBJECT_ATTRIBUTES:
        if (found := hook(owner, name)) is not NotImplemented:
            return found
    if isinstance(owner, Staged):
        return _staged_attribute(owner, name)
    if isinstance(owner, Instance):
        return _instance_attribute(owner, name)
    if isinstance(owner, Super):
        order = owner.instance.cls_.__mro__
        return _class_attribute(owner.instance, order[order.index(owner.after) + 1 :], name)
    if isinstance(owner, tuple) and name not in getattr(owner, "_fields", ()) and _is_users(type(owner), name):
        return _class_attribute(owner, type(owner).__mro__, name)
    if isinstance(owner, Closure) and owner.origin:
        return inputs.attribute(owner.origin, name)
    if isinstance(owner, ModuleType | type | enum.Enum) and not _is_library(owner):
        return inputs.attribute(inputs.origin_of(owner), name)
    if not hasattr(owner, name):
        raise AttributeError(f"'{type(owner).__name__}' object has no attribute '{name}'")
    return getattr(owner, name)


def _is_library(owner: Any) -> bool:
    package = owner.__name__.partition(".")[0] if isinstance(owner, ModuleType) else registry.package_of(owner)
    return package in registry.LIBRARY_PACKAGES


def _is_users(cls: type, name: str) -> bool:
    return hasattr(cls, name) and not name.startswith("_") and not hasattr(tuple, name)


def _staged_attribute(owner: Staged, name: str) -> Any:
    if isinstance(owner, Array | Scalar) and name in ("shape", "ndim", "dtype"):
        return getattr(owner, name)
    if name in registry.ATTRIBUTES:
        return registry.ATTRIBUTES[name](owner)
    if name in registry.METHODS:
        return Partial(Native(registry.METHODS[name], f"ndarray.{name}"), (owner,))
    refuse(f"the attribute or method {name} is not supported on this value")


def _instance_attribute(instance: Instance, name: str) -> Any:
    if name == "__class__":
        return instance.cls_
    if not isinstance(inspect.getattr_static(instance.cls_, name, None), property):
        own = instance.fields_.get(name, UNBOUND)
        if own is UNBOUND and instance.source_:
            own = current().inputs.field(instance.source_, name)
        if own is not UNBOUND:
            return own
    return _class_attribute(instance, instance.cls_.__mro__, name)


def _class_attribute(instance: Any, classes: tuple[type, ...], name: str) -> Any:
    inputs = current().inputs
    cls = instance.cls_ if isinstance(instance, Instance) else type(instance)
    definer = inputs.defining_class(classes, name)
    if definer is None or isinstance(raw := vars(definer)[name], MemberDescriptorType):
        if name != "__getattr__" and hasattr(cls, "__getattr__"):
            return call(_class_attribute(instance, cls.__mro__, "__getattr__"), name)
        fail(AttributeError, f"'{cls.__name__}' object has no attribute '{name}'")
    if definer is object and name == "__init__":
        return Native(lambda: None)
    origin = inputs.class_entry(definer, name)
    if isinstance(raw, property | functools.cached_property):
        return call(inputs.attribute(origin, "fget" if isinstance(raw, property) else "func"), instance)
    if isinstance(raw, staticmethod | classmethod):
        function = inputs.attribute(origin, "__func__")
        return function if isinstance(raw, staticmethod) else Partial(function, (cls,))
    value = inputs.value(origin)
    return Partial(value, (instance,)) if hasattr(raw, "__get__") else value


def set_attribute(owner: Any, name: str, value: Any) -> None:
    if not isinstance(owner, Instance):
        refuse(f"the attribute {name} cannot be assigned here", "Keep the value in a variable, and return it.")
    inputs = current().inputs
    definer = inputs.defining_class(owner.cls_.__mro__, name)
    if definer and isinstance(vars(definer)[name], property):
        call(inputs.attribute(inputs.class_entry(definer, name), "fset"), owner, value)
        return
    if getattr(getattr(owner.cls_, "__dataclass_params__", None), "frozen", False):
        fail(dataclasses.FrozenInstanceError, f"cannot assign to field '{name}'")
    if owner.cls_.__setattr__ not in (object.__setattr__, SimpleNamespace.__setattr__):
        refuse(f"{owner.cls_.__name__} has its own __setattr__, which is not supported")
    if name not in owner.fields_:
        # Every earlier state gains the field too, so that states from different paths have one structure.
        old = inputs.field(owner.source_, name) if owner.source_ else UNBOUND
        for state in (owner.fields_, *(r.saved[id(owner)][1] for r in current().regions if id(owner) in r.saved)):
            state.setdefault(name, old)
    owner.assign(owner.fields_ | {name: settled(value)})


def special_method(function: Any, args: tuple[Any, ...]) -> Callable[[], Any] | None:
    """The call that an operator or builtin makes on an object of the user's class, if there is one."""
    if registry.package_of(function) != "_operator" and function not in (len, abs, bool, float, int):
        return None
    name = function.__name__.rstrip("_")
    attempts = [(name, args)]
    if len(args) == 2:
        plain = name[1:] if name.startswith("i") and hasattr(operator, f"__{name[1:]}__") else name
        attempts += [(plain, args), (_MIRRORED.get(plain, f"r{plain}"), args[::-1])]
    for method, (first, *others) in attempts:
        if isinstance(first, Instance) and getattr(first.cls_, f"__{method}__", None) not in (
            None,
            getattr(object, f"__{method}__", None),
        ):
            return functools.partial(call, _class_attribute(first, first.cls_.__mro__, f"__{method}__"), *others)
    return None


def construct(cls: type, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """An object of one of the user's classes, or NotImplemented for any other class."""
    if issubclass(cls, BaseException):
        return Raised(cls, *args)
    if issubclass(cls, tuple) and hasattr(cls, "_fields"):
        made = cls(*map(settled, args), **{key: settled(value) for key, value in kwargs.items()})
        given = len(args)
        inputs, fields = current().inputs, cls._fields
        items = [item if k < given or fields[k] in kwargs else inputs.constant(item) for k, item in enumerate(made)]
        return tuple.__new__(cls, items)
    if cls is SimpleNamespace:
        return Instance(cls, {key: settled(value) for key, value in kwargs.items()})
    if not is_plain_class(cls):
        return NotImplemented
    instance = Instance(cls, {})
    initialiser = _class_attribute(instance, cls.__mro__, "__init__")
    if dataclasses.is_dataclass(cls) and isinstance(initialiser, Partial) and not initialiser.function.source:
        _initialise_dataclass(instance, args, kwargs)
    else:
        call(initialiser, *args, **kwargs)
    return instance


def is_plain_class(cls: type) -> bool:
    """Whether instances are just their attributes, with no state or attribute lookup of another kind."""
    if cls is SimpleNamespace:
        return True
    ordinary = cls.__new__ is object.__new__ and cls.__getattribute__ is object.__getattribute__
    return ordinary and all(registry.package_of(base) not in registry.LIBRARY_PACKAGES for base in cls.__mro__[:-1])


def _initialise_dataclass(instance: Instance, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    cls, inputs = instance.cls_, current().inputs
    try:
        given = inspect.signature(cls).bind(*args, **kwargs).arguments
    except TypeError as error:
        fail(TypeError, f"{cls.__name__}() {error}")
    for field in dataclasses.fields(cls):
        if field.name in given:
            instance.fields_[field.name] = settled(given.pop(field.name))
        elif field.default is not dataclasses.MISSING:
            instance.fields_[field.name] = inputs.constant(field.default)
        elif field.default_factory is not dataclasses.MISSING:
            instance.fields_[field.name] = settled(call(inputs.constant(field.default_factory)))
    if hasattr(cls, "__post_init__"):
        call(get_attribute(instance, "__post_init__"), *given.values())

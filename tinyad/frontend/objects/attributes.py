"""Attributes: of staged values, of modules, and of objects with their methods and properties.

Every question to a class goes through `Guards.class_entry`, so that a later change to the class is noticed.
"""

from __future__ import annotations

import dataclasses
import enum
import functools
import inspect
import sys
from collections.abc import Callable
from types import FunctionType, MemberDescriptorType, ModuleType
from typing import Any, NoReturn

import numpy as np

from tinyad.frontend import registry
from tinyad.frontend.calls import call, takes_choices
from tinyad.frontend.control import branch, distribute, usable
from tinyad.frontend.control.exceptions import Raised, or_else
from tinyad.frontend.control.iteration import DictView, OneShot
from tinyad.frontend.control.lists import RunTimeList
from tinyad.frontend.guards import Origin
from tinyad.frontend.objects.caches import read_through_cache
from tinyad.frontend.stage import current, fail, refuse
from tinyad.frontend.values import Array, Scalar, Staged
from tinyad.frontend.values.complexes import Complex
from tinyad.frontend.values.containers import Instance, materialised
from tinyad.frontend.values.functions import Cached, Closure, Frame, Inlined, Method, Native, Partial, Transformed
from tinyad.frontend.values.heap import UNBOUND, Mutable
from tinyad.frontend.values.kinds import Choice
from tinyad.frontend.values.literals import is_literal
from tinyad.frontend.values.text import Text

_HEAP_TYPE = 1 << 9  # CPython's flag for a class that was made at run time
_DESCRIPTORS = (FunctionType, property, functools.cached_property, staticmethod, classmethod, MemberDescriptorType)
# The front end's own objects, whose attributes are not those of what they stand for.
_MODELS = (Mutable, Raised, OneShot, DictView, Text, Closure, Native, Partial, Cached, Transformed)


@dataclasses.dataclass
class Super:
    after: type
    instance: Any  # or a class, in a class method

    @staticmethod
    def inside(frame: Frame) -> Super:
        parameters = frame.source.node.args.posonlyargs + frame.source.node.args.args
        cls, first = frame.find("__class__"), parameters and frame.find(parameters[0].arg)
        if not cls or not first:
            fail(RuntimeError, "super(): no arguments")
        return Super(cls.value, first.value)


@dataclasses.dataclass(frozen=True)
class DataclassMethod:
    """A method that `dataclass` wrote, which has no source. `classes` says what it does."""

    definer: type
    name: str


def class_of(owner: Any) -> type:
    return owner.cls_ if isinstance(owner, Instance) else owner if isinstance(owner, type) else type(owner)


def holds_references(container: Any) -> bool:
    """Whether its items are the objects that it was given, so that storing one back changes nothing."""
    return isinstance(container, list | dict | RunTimeList)


# Classes


def class_lookup(cls: type, name: str) -> Any:
    """What the class defines or inherits under the name, or UNBOUND."""
    found = current().inputs.guards.class_entry(cls, name)
    return found[1].value if found else UNBOUND


def is_users_method(cls: type, name: str) -> bool:
    """Whether the class gets the attribute from the user, and not from `object`, `namedtuple`, `Enum` or the like."""
    found = current().inputs.guards.class_entry(cls, name)
    if found is None or is_library_class(found[0]):
        return False
    raw = found[1].value
    code = raw.fget if isinstance(raw, property) else getattr(raw, "__func__", raw)
    if isinstance(code, FunctionType):
        return _is_written_by_dataclass(code) or not registry.is_standard_library(code)
    return not (hasattr(type(raw), "__get__") and is_library_class(type(raw)) and not hasattr(raw, "__wrapped__"))


def is_library_class(cls: type) -> bool:
    """Whether a library defines the class.

    One that `make_dataclass` builds for the user names a standard module as its own, but cannot be found there.
    """
    package = str(cls.__module__).partition(".")[0]
    if package in registry.LIBRARY_PACKAGES or not cls.__flags__ & _HEAP_TYPE:
        return True
    return package in sys.stdlib_module_names and getattr(sys.modules.get(cls.__module__), cls.__name__, None) is cls


def watches_assignment(owner: Any, name: str) -> bool:
    """Whether storing an attribute's own value back runs the user's code."""
    if not isinstance(owner, Instance):
        return False
    return isinstance(class_lookup(owner.cls_, name), property) or is_users_method(owner.cls_, "__setattr__")


def _refuse_descriptor(cls: type, name: str, raw: Any) -> None:
    """Properties, methods and slots are modelled. What a descriptor of another kind does is not."""
    has_hooks = any(class_lookup(type(raw), hook) is not UNBOUND for hook in ("__get__", "__set__"))
    if not has_hooks or type(raw) in _DESCRIPTORS:
        return
    if not callable(raw) or isinstance(current().inputs.constant(raw), Instance):
        refuse(f"{cls.__name__}.{name} is a descriptor, which is not supported", "Use a property.")


# Reading


def get_attribute(owner: Any, name: str) -> Any:
    if isinstance(usable(owner), Choice):
        return _choice_attribute(owner, name)
    for hook in registry.OBJECT_ATTRIBUTES:
        if (found := hook(owner, name)) is not NotImplemented:
            return found
    if name == "__class__":
        return call(type, owner)
    if isinstance(owner, Staged):
        return _staged_attribute(owner, name)
    if isinstance(owner, Instance):
        return _instance_attribute(owner, name)
    if isinstance(owner, Super):
        return class_attribute(owner.instance, name, owner.after)
    if isinstance(owner, ModuleType):
        return _module_attribute(owner, name)
    if _has_users_attribute(owner, name):
        return class_attribute(owner, name)
    if isinstance(owner, Closure) and owner.wrapped is not None:
        return owner.wrapped if name == "__wrapped__" else get_attribute(owner.wrapped, name)
    if origin := _origin_of(owner, name):
        inputs = current().inputs
        return inputs.attribute(origin, name) if inputs.guards.has_attribute(origin, name) else _lacks(owner, name)
    if (
        isinstance(owner, Inlined)
        and name in vars(owner)
        and (name == "__name__" or isinstance(vars(owner)[name], Native))
    ):
        return vars(owner)[name]
    if not isinstance(owner, _MODELS) and hasattr(owner, name):
        return getattr(owner, name)
    if (is_literal(owner) or isinstance(owner, tuple | list | dict)) and not _has(owner, name):
        _lacks(owner, name)
    refuse(f"the attribute {name} of this {call(type, owner).__name__} is not supported")


def attribute_or(owner: Any, name: str, default: Callable[[], Any]) -> Any:
    if _is_computed(owner, name):
        return or_else(lambda: get_attribute(owner, name), AttributeError, default)
    return branch(_has(owner, name), lambda: get_attribute(owner, name), default)


def has_attribute(owner: Any, name: str) -> Any:
    if _is_computed(owner, name):
        return or_else(lambda: (get_attribute(owner, name), True)[1], AttributeError, lambda: False)
    return _has(owner, name)


def _is_computed(owner: Any, name: str) -> bool:
    """Whether only running the user's code can tell if the attribute exists."""
    if isinstance(owner, ModuleType):
        return not _is_library_module(owner) and _module_entry(owner, "__getattr__") is not None
    if isinstance(owner, Instance | tuple | enum.Enum):
        cls = class_of(owner)
        is_getter = isinstance(class_lookup(cls, name), property | functools.cached_property)
        return is_getter or is_users_method(cls, "__getattr__")
    return isinstance(owner, Super)


def _has(owner: Any, name: str) -> Any:
    if isinstance(owner, Instance):
        inherited = class_lookup(owner.cls_, name)
        if inherited is not UNBOUND and not isinstance(inherited, MemberDescriptorType):
            return True
        own = _own_field(owner, name)
        return distribute(own, lambda option: option is not UNBOUND) if isinstance(own, Choice) else own is not UNBOUND
    if isinstance(owner, ModuleType):
        return (_is_library_module(owner) and hasattr(owner, name)) or _module_entry(owner, name) is not None
    if origin := _origin_of(owner, name):
        return current().inputs.guards.has_attribute(origin, name)
    if not isinstance(owner, (*_MODELS, Staged, tuple)):
        return hasattr(owner, name)
    if class_lookup(cls := call(type, owner), name) is not UNBOUND:
        return True
    if isinstance(owner, Method) and not isinstance(owner.function, Native):
        return has_attribute(owner.function, name)
    if isinstance(owner, Closure) and owner.wrapped is not None:
        return name == "__wrapped__" or has_attribute(owner.wrapped, name)
    if isinstance(owner, Raised | Cached | Transformed):
        refuse(f"the attributes of this {cls.__name__} cannot be tested")
    return False


def _lacks(owner: Any, name: str) -> NoReturn:
    described = (
        f"module '{owner.__name__}'" if isinstance(owner, ModuleType) else f"'{call(type, owner).__name__}' object"
    )
    fail(AttributeError, f"{described} has no attribute '{name}'")


def _has_users_attribute(owner: Any, name: str) -> bool:
    """Whether the class of a named tuple or an enum member decides the attribute with the user's code."""
    if not isinstance(owner, tuple | enum.Enum) or (isinstance(owner, enum.Enum) and name in vars(owner)):
        return False
    is_missing = class_lookup(type(owner), name) is UNBOUND
    return is_users_method(type(owner), "__getattr__" if is_missing else name)


def _origin_of(owner: Any, name: str) -> Origin | None:
    """For an object of the caller's from which the guard can fetch the attribute, without running the user's code."""
    if isinstance(owner, Inlined | Transformed):
        origin: Origin | None = owner.origin
        return origin
    if not isinstance(owner, type | enum.Enum) or registry.package_of(owner) in registry.LIBRARY_PACKAGES:
        return None
    if isinstance(owner, type) and not isinstance(owner, enum.EnumType) and name != "__call__":
        _refuse_descriptor(owner, name, _if_users(inspect.getattr_static(owner, name, None)))
    if isinstance(owner, type) and type(owner) is not type:
        hooks = ["__getattribute__", "__getattr__", *[name] * isinstance(getattr(type(owner), name, None), property)]
        if any(is_users_method(type(owner), hook) for hook in hooks):
            refuse(f"the metaclass of {owner.__name__} computes its attributes", "Read them outside the function.")
    return current().inputs.guards.fixed(owner)


def _if_users(raw: Any) -> Any:
    return None if is_library_class(type(raw)) else raw


def _is_library_module(module: ModuleType) -> bool:
    return module.__name__.partition(".")[0] in registry.LIBRARY_PACKAGES


def _module_entry(module: ModuleType, name: str) -> Origin | None:
    guards = current().inputs.guards
    return guards.entry(guards.fixed(vars(module)), name)


def _module_attribute(module: ModuleType, name: str) -> Any:
    inputs = current().inputs
    if _is_library_module(module):
        found = getattr(module, name, UNBOUND)  # which may import a submodule
        if found is UNBOUND:
            _module_entry(module, name)
            _lacks(module, name)
        if (entry := _module_entry(module, name)) and not _is_librarys_own(found):
            return inputs.value(entry)
        if entry:
            inputs.guards.require(entry, "{0} is {1}", found)
        return found
    if class_lookup(type(module), name) is not UNBOUND and not name.startswith("__"):
        refuse(f"the class of the module {module.__name__} defines {name}", "Read it outside the function.")
    if entry := _module_entry(module, name):
        return inputs.value(entry)
    if name == "__dict__" or is_users_method(type(module), "__getattr__"):
        refuse(f"{module.__name__}.{name} is not supported", "Read it outside the function.")
    entry = _module_entry(module, "__getattr__")
    return call(inputs.value(entry), name) if entry else _lacks(module, name)


def _is_librarys_own(value: Any) -> bool:
    """False for data, and for what the user has patched in."""
    is_data = isinstance(value, np.ndarray | list | dict | set)
    return is_literal(value) or (registry.package_of(value) in registry.LIBRARY_PACKAGES and not is_data)


def _choice_attribute(choice: Choice, name: str) -> Any:
    """A method is looked up when it is called, since a bound method could not leave the branch that found it."""

    def is_method(option: Any) -> bool:
        if isinstance(option, Array | Scalar):
            return name in registry.METHODS
        return isinstance(option, RunTimeList) or inspect.isroutine(getattr(class_of(option), name, None))

    def method(*args: Any, **kwargs: Any) -> Any:
        return distribute(choice, lambda option: call(get_attribute(option, name), *args, **kwargs))

    if any(map(is_method, choice.options)):
        return Native(takes_choices(method), name)
    return distribute(choice, lambda option: get_attribute(option, name))


def _staged_attribute(owner: Staged, name: str) -> Any:
    is_known = name in registry.ATTRIBUTES or name in registry.METHODS or name in ("shape", "ndim", "dtype")
    if (not is_known or isinstance(owner, Scalar | RunTimeList)) and not _has(owner, name):
        _lacks(owner, name)
    if isinstance(owner, Array) and name == "dtype" and owner.is_swapped():
        return owner.dtype.newbyteorder()
    if isinstance(owner, Array | Scalar) and name in ("shape", "ndim", "dtype"):
        return getattr(owner, name)
    if name in registry.ATTRIBUTES:
        return registry.ATTRIBUTES[name](owner)
    if name in registry.METHODS:
        return Method(Native(registry.METHODS[name], f"ndarray.{name}"), owner)
    advice = "docs/supported.md lists the attributes and methods that are."
    refuse(f"{call(type, owner).__name__}.{name} is not supported", advice)


def _own_field(instance: Instance, name: str) -> Any:
    own = instance.fields_.get(name, UNBOUND)
    return current().inputs.field(instance.source_, name) if own is UNBOUND and instance.source_ else own


def _instance_attribute(instance: Instance, name: str) -> Any:
    def own_or_inherited(own: Any) -> Any:
        return class_attribute(instance, name) if own is UNBOUND else own

    raw = class_lookup(instance.cls_, name)
    overrides = hasattr(type(raw), "__set__") and not isinstance(raw, MemberDescriptorType)
    if isinstance(raw, functools.cached_property) and not instance.is_changeable():
        overrides = name not in vars(instance.source_.value) if instance.source_ else False
    own = UNBOUND if overrides else _own_field(instance, name)
    if isinstance(own, Choice) and any(option is UNBOUND for option in own.options):
        return distribute(own, own_or_inherited)
    return own_or_inherited(own)


def class_attribute(instance: Any, name: str, after: type | None = None) -> Any:
    """The attribute as the instance's class defines it, bound to the instance. `after` is `super`'s first argument."""
    inputs, cls = current().inputs, class_of(instance)
    found = inputs.guards.class_entry(cls, name, after)

    def missing() -> Any:
        has_hook = after is None and name != "__getattr__" and is_users_method(cls, "__getattr__")
        return call(class_attribute(instance, "__getattr__"), name) if has_hook else _lacks(instance, name)

    if found is None or isinstance(raw := found[1].value, MemberDescriptorType):
        return missing()
    definer, origin = found
    if definer is object and name == "__init__":
        return Native(lambda: None, "object.__init__")
    if _is_written_by_dataclass(raw):
        inputs.guards.require(origin, "{0} is {1}", raw)
        return Method(DataclassMethod(definer, name), instance)
    _refuse_descriptor(cls, name, raw)
    if isinstance(raw, property | functools.cached_property):
        getter = functools.partial(_run_getter, instance, name, origin)
        return or_else(getter, AttributeError, missing) if is_users_method(cls, "__getattr__") else getter()
    if isinstance(raw, staticmethod | classmethod):
        function = inputs.attribute(origin, "__func__")
        return function if isinstance(raw, staticmethod) else Method(function, cls)
    value = inputs.value(origin)
    binds = hasattr(type(raw), "__get__") and not (after and isinstance(instance, type))
    return Method(value, instance) if binds else value


def _run_getter(instance: Any, name: str, descriptor: Origin) -> Any:
    inputs = current().inputs
    if isinstance(descriptor.value, property):
        return call(inputs.attribute(descriptor, "fget"), instance)
    if not isinstance(instance, Instance):
        refuse(f"the cached property {name} is supported only on an object of a plain class", "Use a property.")
    compute = functools.partial(call, inputs.attribute(descriptor, "func"), instance)
    if instance.source_ and not instance.is_changeable():
        ask = functools.partial(inputs.guards.derive, instance.source_, "getattr({0}, {1})", name, False)
        return read_through_cache(name, (instance.source_, name), compute, ask)
    set_field(instance, name, value := materialised(compute()))
    return value


def _is_written_by_dataclass(raw: Any) -> bool:
    code = getattr(inspect.unwrap(raw), "__code__", None) if isinstance(raw, FunctionType) else None
    return code is not None and code.co_qualname.startswith("__create_fn__")


# Writing


def set_attribute(owner: Any, name: str, value: Any) -> None:
    if isinstance(owner, Choice):
        distribute(owner, lambda option: set_attribute(option, name, value))
        return
    if isinstance(owner, Complex) and owner.is_array and name in ("real", "imag"):
        getattr(owner, name)[...] = value
        return
    if not isinstance(owner, Instance):
        refuse(f"the attribute {name} cannot be assigned here", "Keep the value in a variable, and return it.")
    if is_users_method(owner.cls_, "__setattr__"):
        call(class_attribute(owner, "__setattr__"), name, value)
    else:
        store_attribute(owner, name, value)


def store_attribute(owner: Instance, name: str, value: Any) -> None:
    """What `object.__setattr__` does."""
    inputs = current().inputs
    found = inputs.guards.class_entry(owner.cls_, name)
    raw = found[1].value if found else None
    if hasattr(type(raw), "__set__"):
        _refuse_descriptor(owner.cls_, name, raw)
    elif not owner.cls_.__dictoffset__:
        _lacks(owner, name)
    if not found or not isinstance(raw, property):
        set_field(owner, name, value)
    elif (setter := inputs.attribute(found[1], "fset")) is None:
        fail(AttributeError, f"property '{name}' of '{owner.cls_.__name__}' object has no setter")
    else:
        call(setter, owner, value)


def set_field(owner: Instance, name: str, value: Any) -> None:
    if name not in owner.fields_:
        # Every earlier state gains the field too, so that states from different paths have one structure.
        old = current().inputs.field(owner.source_, name) if owner.source_ else UNBOUND
        for state in (owner.fields_, *(r.saved[id(owner)][1] for r in current().regions if id(owner) in r.saved)):
            state.setdefault(name, old)
    owner.assign(owner.fields_ | {name: materialised(value)})

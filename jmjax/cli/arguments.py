"""A section of an analysis file, checked against the signature of the function that it feeds."""

import inspect
import sys
import types
import typing
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Literal, TypeVar, Union, get_args, get_origin

import msgspec
import numpy as np
from numpy.typing import ArrayLike

from jmjax.errors import InputError, ModelError, suggestion

Section = dict[str, object]
Built = TypeVar("Built")

_NOT_IN_A_FILE = {"self", "model", "cohort", "outcome", "executor", "progress", "path"}


def as_section(value: object, where: str) -> Section:
    """Check that a value is a TOML table.

    Parameters
    ----------
    value
        What the file holds.
    where
        Its place in the file, such as ``[model]``, for the error.

    Returns
    -------
    dict
        A copy of the table.
    """
    if not isinstance(value, dict):
        raise ModelError(f"{where} must be a table of keys and values, not {value!r}.")
    return dict(value)


def check_known(name: str, choices: Collection[str], what: str) -> None:
    """Refuse a name that is not among the choices, and offer the nearest.

    Parameters
    ----------
    name, choices
        What the file says, and what it may say.
    what
        The kind of name, such as ``section``, for the error.
    """
    if name not in choices:
        raise ModelError(f"Unknown {what}: {name!r}. {suggestion(name, choices)}")


def check_arguments(
    function: Callable[..., object], section: Section, where: str, unchecked: Collection[str] = ()
) -> None:
    """Refuse an unknown key, a value of the wrong kind, or a section that lacks a key.

    Parameters
    ----------
    function
        A function or a class of the library, whose annotations say what each key takes.
    section
        The keys and their values.
    where
        The section's place in the file, for the error.
    unchecked
        The keys whose values the caller has turned into objects, or will.
    """
    parameters = _parameters(function)
    for name, value in section.items():
        check_known(name, parameters, f"key in {where}")
        kinds = list(_alternatives(_resolved(parameters[name].annotation, function)))
        if name not in unchecked and not any(_is_of_kind(value, kind) for kind in kinds):
            raise ModelError(f"In {where}, {name} cannot be {value!r}. {_remedy(value, kinds)}")
    lacking = [
        name
        for name, parameter in parameters.items()
        if parameter.default is parameter.empty and name not in section
    ]
    if lacking:
        raise ModelError(f"{where} needs {', '.join(lacking)}.")


def call(function: Callable[..., Built], arguments: Mapping[str, object], where: str) -> Built:
    """Call a function with a section's values, so that any fault in them is an input error.

    Parameters
    ----------
    function, arguments
        What to call, and its keywords.
    where
        The section's place in the file, for the error.

    Returns
    -------
    object
        The function's result.
    """
    try:
        return function(**arguments)
    except InputError:
        raise
    except (TypeError, ValueError) as error:
        raise ModelError(f"In {where}, a value is of the wrong kind: {error}") from error


def _parameters(function: Callable[..., object]) -> dict[str, inspect.Parameter]:
    """The keywords that a file may give, with those of any ``**options: Unpack[...]``."""
    found = {}
    for name, parameter in inspect.signature(function).parameters.items():
        if parameter.kind is parameter.VAR_KEYWORD:
            for options in get_args(_resolved(parameter.annotation, function)):
                for key, annotation in options.__annotations__.items():
                    found[key] = inspect.Parameter(
                        key, parameter.KEYWORD_ONLY, default=None, annotation=annotation
                    )
        elif parameter.kind is not parameter.VAR_POSITIONAL:
            found[name] = parameter
    return {name: found[name] for name in found if name not in _NOT_IN_A_FILE}


def _resolved(annotation: object, function: Callable[..., object]) -> object:
    """The annotation with its quoted names looked up; `object` if it says nothing at run time."""
    if annotation is inspect.Parameter.empty:
        return object
    holder = types.SimpleNamespace(__annotations__={"value": annotation})
    try:
        return typing.get_type_hints(holder, vars(sys.modules[function.__module__]))["value"]
    except NameError:  # a name that is imported only for type checkers
        return object if isinstance(annotation, str) else annotation


def _alternatives(annotation: object) -> Iterator[object]:
    """The members of a union, one by one: msgspec takes no union of two kinds of list or text."""
    if annotation is ArrayLike:  # in newer NumPy, its own members are type variables
        yield from (list, float, str)
    elif hasattr(annotation, "__value__"):  # an alias made by the `type` statement
        yield from _alternatives(annotation.__value__)
    elif get_origin(annotation) in (Union, types.UnionType):
        for member in get_args(annotation):
            yield from _alternatives(member)
    elif np.ndarray in (annotation, get_origin(annotation)):
        yield list
    elif annotation is complex:  # which is how NumPy's ArrayLike says any number
        yield float
    else:
        yield annotation


def _is_of_kind(value: object, kind: object) -> bool:
    try:
        msgspec.convert(value, kind, str_keys=True)
    except msgspec.ValidationError:
        return False
    except (TypeError, NameError):  # msgspec cannot look inside it, so the library will
        container = get_origin(kind)
        return container is not None and _is_of_kind(value, container)
    return True


def _remedy(value: object, kinds: list[object]) -> str:
    words = [word for kind in kinds if get_origin(kind) is Literal for word in get_args(kind)]
    if words and isinstance(value, str) and not value.isdigit():
        return suggestion(value, words)
    if isinstance(value, float) and int in kinds:
        return "Give a whole number, with no point."
    if isinstance(value, list | dict):
        return "Check whether it takes one value or several, and quote only text."
    return "Quote text, but not numbers or true, and put a list in [ ]."

"""Answering a misspelt keyword with the one that was meant."""

import inspect
from collections.abc import Callable, Iterable
from functools import wraps
from typing import ParamSpec, TypeVar

from sgdglm._errors import SgdglmError, unknown

P = ParamSpec("P")
R = TypeVar("R")
C = TypeVar("C", bound=type)


class UnknownOption(SgdglmError, TypeError):
    """It is a TypeError too, which is what Python raises for an unknown keyword."""


def unknown_option(name: str, known: Iterable[str]) -> UnknownOption:
    if name == "exposure":
        return UnknownOption(
            "There is no exposure=. Put its log in the formula, as in "
            "'claims ~ x + offset(log(exposure))'."
        )
    if choices := [choice for choice in known if choice != "self"]:
        return UnknownOption(*unknown("option", name, choices).args)
    return UnknownOption(f"Unknown option {name!r}. This call takes none.")


def checking_keywords(function: Callable[P, R]) -> Callable[P, R]:
    parameters = inspect.signature(function).parameters.values()
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters):
        return function
    known = dict.fromkeys(p.name for p in parameters if p.kind is not p.VAR_POSITIONAL)

    @wraps(function)
    def checked(*args: P.args, **kwargs: P.kwargs) -> R:
        for name in kwargs:
            if name not in known:
                raise unknown_option(name, known)
        return function(*args, **kwargs)

    return checked


def checking_methods(kind: C) -> C:
    """The class, with the keywords of each public method checked."""
    for name, member in list(vars(kind).items()):
        if inspect.isfunction(member) and not name.startswith("_"):
            setattr(kind, name, checking_keywords(member))
    return kind
